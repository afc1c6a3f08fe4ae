// What an ElementwiseKernel or a ReductionKernel sees of its arrays and of its loop.
#pragma once

// CuPy's kernels have its helpers in scope.
#if __has_include(<cupy/carray.cuh>)
#include <cupy/complex.cuh>
#include <cupy/carray.cuh>
#include <cupy/atomics.cuh>
#include <cupy/math_constants.h>
#else
#include <math.h>
#include <math_constants.h>
#endif

namespace gpuops_cupy {

__device__ inline ptrdiff_t first_index() { return ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline ptrdiff_t grid_size() { return ptrdiff_t(gridDim.x) * blockDim.x; }

// Rank 0 is stored as one axis of extent 1.
template <int RANK>
using Axes = ptrdiff_t[RANK ? RANK : 1];

// The first axis does not wrap, so an index past the end stays out of bounds.
template <int RANK>
__device__ void unravel(ptrdiff_t flat, const Axes<RANK>& shape, Axes<RANK>& index) {
#pragma unroll
  for (int axis = RANK - 1; axis > 0; --axis) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  index[0] = flat;
}

template <int RANK>
struct Indexer {
  static const int ndim = RANK;
  ptrdiff_t count;
  Axes<RANK> shape, index;

  __device__ ptrdiff_t size() const { return count; }
  __device__ const Axes<RANK>& get() const { return index; }
  __device__ void set(ptrdiff_t flat) { unravel<RANK>(flat, shape, index); }
};

template <int RANK>
struct Layout {
  ptrdiff_t count;
  Axes<RANK> shape, strides;  // in bytes
};

template <typename Element, int RANK, bool IS_CONTIGUOUS>
struct View {
  static const int ndim = RANK;
  static const bool c_contiguous = IS_CONTIGUOUS;
  Element* data;
  Layout<RANK> layout;

  __device__ ptrdiff_t size() const { return layout.count; }
  __device__ const ptrdiff_t* shape() const { return layout.shape; }
  __device__ const ptrdiff_t* strides() const { return layout.strides; }

  template <typename Integer>
  __device__ Element& operator[](const Integer (&index)[RANK ? RANK : 1]) { return at(index); }
  template <typename Integer>
  __device__ const Element& operator[](const Integer (&index)[RANK ? RANK : 1]) const { return at(index); }
  __device__ Element& operator[](ptrdiff_t flat) { return at_flat(flat); }
  __device__ const Element& operator[](ptrdiff_t flat) const { return at_flat(flat); }

  template <typename Integer>
  __device__ Element& at(const Integer* index) const {
    ptrdiff_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) offset += ptrdiff_t(index[axis]) * layout.strides[axis];
    return *reinterpret_cast<Element*>(reinterpret_cast<char*>(data) + offset);
  }

  __device__ Element& at_flat(ptrdiff_t flat) const {
    if (RANK == 0) return *data;  // whatever the index, as in CuPy
    if (IS_CONTIGUOUS) return data[flat];
    Axes<RANK> index;
    unravel<RANK>(flat, layout.shape, index);
    return at(index);
  }
};

}  // namespace gpuops_cupy
