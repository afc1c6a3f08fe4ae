// The driver's API is for the host. Device code takes only the version from it.
#pragma once
#include <cstdint>
#include <cstdlib>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
