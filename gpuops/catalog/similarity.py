"""Cosine similarity."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from gpuops.core.attributes import Attr
from gpuops.core.cuda_source import c_type, instantiate
from gpuops.core.kernel import BoundKernel, Kernel
from gpuops.core.operator import Operator, Shapes
from gpuops.core.shape_rules import broadcast_shapes, same_shape
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.strides import broadcast_index
from gpuops.core.summation import summed_into
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Operand,
    choose_index_bits,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.errors import ShapeError
from gpuops.numerics.distributions import Distribution, Generator, log_uniform, normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType, as_scalar, compute_dtype, float_info, widen
from gpuops.numerics.tolerance import Tolerance

_THREADS, _WARP = 256, 32
_ELEMENTS_PER_THREAD = 16  # at most, until a row takes the whole block
_MAX_BLOCKS = 1 << 20
_SAFE_LOW = 2.0**-60


def _shape(x: TensorSpec, y: TensorSpec, scale: float, eps: float) -> TensorSpec:
    if () in (x.shape, y.shape):
        raise ShapeError(f"x and y need a last axis, but have the shapes {x.shape} and {y.shape}")
    if x.shape is None or y.shape is None:
        return TensorSpec(None, x.dtype)
    same_shape("the last axes of x and y", x.shape[-1:], y.shape[-1:])
    return TensorSpec(broadcast_shapes(x.shape[:-1], y.shape[:-1]), x.dtype)


def _threads_per_row(width: int) -> int:
    wanted = -(-max(width, 1) // _ELEMENTS_PER_THREAD)
    return 1 << (wanted - 1).bit_length() if wanted <= _WARP else _THREADS


@cache
def _kernel(dtype: DType, out: DType, lanes: int, index_bits: int, is_gradient: bool) -> Kernel:
    path = "strided" if lanes == 1 else "contiguous"
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"cos_sim{'_dout' * is_gradient}_{dtype}_{path}{index_bits}",
        (dtype,),
        T=c_type(dtype),
        Real=c_type(compute_dtype(dtype)),
        Out=c_type(out),
        Index=c_type(index_dtype(index_bits)),
        lanes=lanes,
        threads=_THREADS,
        is_gradient=str(is_gradient).lower(),
        safe_low=_SAFE_LOW.hex(),
    )


def _scaled(value: float, dtype: DType) -> np.generic:
    fields = np.dtype([("mantissa", compute_dtype(dtype)), ("exponent", np.int32)], align=True)
    struct = np.zeros((), fields)
    struct[()] = math.frexp(value)
    return as_scalar(struct)


def _bind(
    x: Tensor, y: Tensor, out: Tensor, scale: float, eps: float, dout: Tensor | None = None
) -> BoundKernel:
    """Given `dout`, it fills `out` with the gradient for x, one row for each cosine."""
    width, dtype, cosines = x.shape[-1], x.dtype, dout or out
    rank = cosines.ndim
    inputs = [Operand.broadcast(each, rank + 1) for each in (x, y)]
    output, per_row = Operand.broadcast(out, out.ndim), Operand.broadcast(cosines, rank)
    operands = [output, *inputs, per_row]
    rows = merge_dimensions(cosines.shape, [each.strides[:rank] for each in operands])
    lanes = VECTOR_BYTES // dtype.itemsize
    if not all(
        each.strides[-1] == 1 and each.is_aligned(lanes, each.strides[:-1]) for each in inputs
    ):
        lanes = 1
    index_bits = max(
        choose_index_bits((*cosines.shape, width), inputs),
        choose_index_bits(out.shape, [output]),
        choose_index_bits(cosines.shape, [per_row]),
    )
    index = index_dtype(index_bits).type

    threads = _threads_per_row(width)
    rows_per_block = _THREADS // threads
    return _kernel(dtype, out.dtype, lanes, index_bits, dout is not None).bind(
        (min(-(-cosines.size // rows_per_block), _MAX_BLOCKS),),
        (threads, rows_per_block),
        (
            *(out, x, y, dout),
            *(index(width), index(output.strides[-1] if dout else 0)),
            *(index(each.strides[-1]) for each in inputs),
            *(_scaled(scale, dtype), _scaled(eps, dtype)),
            pack_walk(rows, index_bits),
        ),
    )


def _gradient(x: Tensor, y: Tensor, dout: Tensor, dx: Tensor, scale: float, eps: float) -> None:
    with summed_into(dx, (*dout.shape, x.shape[-1])) as terms:
        _bind(x, y, terms, scale, eps, dout)()


def _norms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.sum(rows * rows, axis=-1)))


def _cos_sim(x: Array, y: Array, scale: float, eps: float) -> Array:
    # One norm at a time, since the square of a tiny eps underflows.
    cosine = np.sum(x * y, axis=-1) / np.maximum(_norms(x), eps) / np.maximum(_norms(y), eps)
    return np.asarray(scale * cosine)


def _error_bound(dtype: DType, x: Array, y: Array, scale: float, eps: float) -> Array:
    """To first order in the unit roundoff u.

    A product passes through at most `depth` roundings on its way into a sum. So the dot product
    is off by at most depth * u * sum |x y|, and each norm by depth / 2 * u of itself. Two roots,
    two products, a quotient, scale and eps add 8 u. Underflow costs each product at most the
    smallest subnormal, measured against squares that sum to _SAFE_LOW or more.
    """
    width, info = x.shape[-1], float_info(compute_dtype(dtype))
    own_terms = -(-width // _threads_per_row(width)) + VECTOR_BYTES // dtype.itemsize
    depth = min(width, own_terms + math.log2(_WARP) + _THREADS // _WARP)
    u = float(info.eps) / 2
    magnitudes = _cos_sim(np.abs(x), np.abs(y), scale, eps)
    largest_possible = _cos_sim(_norms(x)[..., None], _norms(y)[..., None], scale, eps)
    underflow = width * float(info.smallest_subnormal) / _SAFE_LOW * largest_possible
    rounding = u * (depth * magnitudes + (depth + 8) * np.abs(_cos_sim(x, y, scale, eps)))
    return np.asarray(rounding + underflow)


def _shapes(shape: Shape) -> list[Shapes]:
    if not shape:
        return []
    *leading, width = shape
    pairs: list[Shapes] = [(shape, shape), (shape, (width,))]
    if 1 <= len(leading) <= 2:
        pairs.append(((*leading, 1, width), (3, width)))
    return pairs


def _draw_scaled_rows(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Each row has a magnitude of its own, from the whole range of the dtype."""
    sizes = widen(log_uniform().sample((*shape[:-1], 1), dtype, rng))
    return rng.uniform(-1, 1, shape) * sizes


OPERATORS = (
    Operator(
        "cos_sim",
        doc="scale times the cosine along the last axis, which is dropped. Leading axes broadcast.",
        prepare=_bind,
        shape_rule=_shape,
        inputs=["x", "y"],
        dtypes=FLOATS,
        attrs={
            "scale": Attr(float, 1.0, above=0, below=math.inf, examples=[3.3]),
            "eps": Attr(
                float,
                1e-8,
                minimum=0,
                below=math.inf,
                examples=[0, 8],
                doc="each norm counts as at least this",
            ),
        },
        reference=_cos_sim,
        reference_in="extended",
        domain=[normal(), uniform(1, 5), Distribution("scaled_rows", _draw_scaled_rows)],
        tolerance=Tolerance(
            ulp=1,
            bound=_error_bound,
            signed_zero=False,
            reason="the error of the sums, from their depth and the size of their terms",
        ),
        commutative=True,
        gradient={
            "x": _gradient,
            "y": lambda x, y, *rest, **attrs: _gradient(y, x, *rest, **attrs),
        },
        shapes=_shapes,
        inputs_at=lambda index, *shapes: [broadcast_index(index, each[:-1]) for each in shapes],
        strided=True,
    ),
)
