#include "views.cuh"
$includes
$typedefs
typedef long long IndexT;
$preamble
typedef $reduce_type _type_reduce;

// A block reduces one output at a time. The reduced axes lead, so term _J of output _i is input _j.
extern "C" __global__ void $name($parameters) {
  $views
  __shared__ __align__(16) char _storage[$max_threads * sizeof(_type_reduce)];
  _type_reduce* _partial = reinterpret_cast<_type_reduce*>(_storage);
  const unsigned _tid = threadIdx.x;
  const IndexT _terms = _in_ind.size() / _out_ind.size();

  for (ptrdiff_t _i = blockIdx.x; _i < _out_ind.size(); _i += gridDim.x) {
    _type_reduce _total = _type_reduce($identity);
    for (IndexT _J = _tid; _J < _terms; _J += blockDim.x) {
      const ptrdiff_t _j = _J * _out_ind.size() + _i;
      _in_ind.set(_j);
      $inputs
      _type_reduce _term = static_cast<_type_reduce>($map);
      { _type_reduce a = _total, b = _term; _total = ($reduce); }
    }
    _partial[_tid] = _total;
    for (unsigned _half = blockDim.x / 2; _half; _half /= 2) {
      __syncthreads();
      if (_tid < _half) {
        { _type_reduce a = _total, b = _partial[_tid + _half]; _total = ($reduce); }
        _partial[_tid] = _total;
      }
    }
    if (_tid == 0) {
      _out_ind.set(_i);
      $outputs
      { _type_reduce a = _total; ($post_map); }
    }
    __syncthreads();
  }
}
