// The driver's API is for the host. Device code takes only the version from it.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <gpuops/cuda_version.h>
