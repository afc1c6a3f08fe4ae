// The driver's API is for the host. Device code takes only the version and CUtensorMap from it.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <gpuops/cuda_version.h>
#include <gpuops/tensor_map.h>
