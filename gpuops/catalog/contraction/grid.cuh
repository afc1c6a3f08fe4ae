// Numbers the blocks of a grid that may be too long for one axis. See grid_of in core/geometry.py.
#pragma once

__device__ long long block_number() { return (long long)blockIdx.z * gridDim.x + blockIdx.x; }
