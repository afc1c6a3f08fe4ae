"""Rotary position embeddings."""

import decimal
import math
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from gpuops.catalog.common import finite_part, has_rows_of_vectors, header, whole_numbers
from gpuops.core.geometry import ceil_divide, grid_of, power_of_two
from gpuops.core.kernel import BoundKernel, Kernel
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Operand,
    choose_index_bits,
    count_of,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.integers import integer_type
from gpuops.engines.rowwise import struct
from gpuops.errors import ShapeError
from gpuops.numerics.derived_tolerances import (
    min_subnormal,
    overflow_threshold,
    roundoff,
    roundoffs_of,
)
from gpuops.numerics.distributions import Distribution, Generator
from gpuops.numerics.dtypes import (
    FLOATS,
    INTEGERS,
    Array,
    DType,
    compute_dtype,
    integer_range,
)
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated

_THREADS, _MAX_TEAM, _TRIPS = 256, 32, 4
_FAR = 1 << 24


def _shape(x: TensorSpec, positions: TensorSpec, base: float) -> TensorSpec:
    if x.shape is None:
        return TensorSpec(None, x.dtype)
    if not x.shape or (x.shape[-1] % 2 and x.shape[-1] != UNKNOWN):
        raise ShapeError(f"the last axis of x must have an even extent, but its shape is {x.shape}")
    leading, given = x.shape[:-1], positions.shape or ()
    pairs = list(zip(leading, (1,) * (len(leading) - len(given)) + given, strict=False))
    if len(given) > len(leading) or any(
        m != UNKNOWN and n not in (1, m, UNKNOWN) for m, n in pairs
    ):
        raise ShapeError(f"positions {given} must broadcast to the leading axes of x, {leading}")
    return TensorSpec((*(m if n == 1 else max(m, n) for m, n in pairs), x.shape[-1]), x.dtype)


def _has_vectors(*tensors: Tensor) -> bool:
    return has_rows_of_vectors(*tensors, run=tensors[0].shape[-1] // 2)


@cache
def _kernel(dtype: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"rope_{dtype}_{index_bits}",
        header("precision.cuh"),
        T=dtype,
        Real=compute_dtype(dtype),
        Index=index_dtype(index_bits),
        threads=_THREADS,
        trips=_TRIPS,
    )


@lru_cache(maxsize=64)
def _ratio(base: float, pairs: int) -> np.generic:
    """Of each frequency to the one before it, as a pair of doubles."""
    with decimal.localcontext(decimal.Context(prec=40, traps=[])):
        ratio = decimal.Decimal(base) ** (decimal.Decimal(-1) / pairs)
        return struct(np.float64(high := float(ratio)), np.float64(ratio - decimal.Decimal(high)))


def _bind(
    x: Tensor, positions: Tensor, out: Tensor, base: float, direction: int = 1
) -> BoundKernel:
    target, source = (Operand.broadcast(tensor, x.ndim) for tensor in (out, x))
    by_row, pairs = Operand.broadcast(positions, x.ndim - 1), x.shape[-1] // 2
    operands = target, source, by_row._replace(strides=(*by_row.strides, 0))
    bits = choose_index_bits(x.shape, operands)
    rows = merge_dimensions(x.shape[:-1], [operand.strides[:-1] for operand in operands])
    packs = ceil_divide(pairs, VECTOR_BYTES // x.itemsize)
    team = min(power_of_two(packs), _MAX_TEAM)
    teams, pieces = _THREADS // team, ceil_divide(packs, team)
    strides = target.strides[-1], source.strides[-1]
    return _kernel(x.dtype, bits).bind(
        grid_of(pieces * ceil_divide(count_of(rows), teams * _TRIPS)),
        (team, teams),
        (
            *(out, x, positions, integer_type(positions.dtype)),
            *(_ratio(base, pairs), np.int32(direction)),
            pack_indices(bits, pairs, *strides, _has_vectors(x, out), pieces),
            pack_walk(rows, bits),
        ),
    )


def _angles(x: Array, positions: Array, base: float) -> Array:
    pairs = x.shape[-1] // 2
    frequencies = x.dtype.type(base) ** -(np.arange(pairs, dtype=x.dtype) / pairs)
    return np.asarray(np.broadcast_to(positions, x.shape[:-1])[..., None] * frequencies)


def _rope(x: Array, positions: Array, base: float) -> Array:
    angles, (a, b) = _angles(x, positions, base), np.split(x, 2, axis=-1)
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.concatenate([a * cosine - b * sine, b * cosine + a * sine], axis=-1)


def _angle_error(dtype: DType, x: Array, positions: Array, base: float) -> Array:
    """Frequency i is a power, in pairs of doubles that drop the product of their low parts. Each
    part is rounded to 2^-64 turns. What is left of whole turns, at most π, is rounded to the
    compute type. The reference's frequency, exp(-g), has the error of g and four roundings."""
    angles, pairs = np.abs(_angles(x, positions, base)), np.arange(x.shape[-1] // 2)
    g = abs(math.log(base)) * pairs / max(pairs.size, 1)
    share = (pairs + 2.0) ** 2 * 2.0**-104 + (g + 4) * np.finfo(x.dtype).eps / 2
    of_fraction = np.abs(positions.astype(np.float64))[..., None] * math.tau * 2.0**-64
    return np.asarray(angles * share + of_fraction + np.minimum(angles, math.pi) * roundoff(dtype))


def _bound(dtype: DType, x: Array, positions: Array, base: float) -> Array:
    """A term has the angle's error, sincospi's own, which is at most sin's, and two roundings."""
    angles, (a, b) = _angles(x, positions, base), np.split(np.abs(finite_part(x)), 2, axis=-1)
    turned = np.minimum(_angle_error(dtype, x, positions, base), 2)
    share = (roundoffs_of("sin", compute_dtype(dtype)) + 2) * roundoff(dtype)
    cosine, sine = np.abs(np.cos(angles)), np.abs(np.sin(angles))
    of_cosine, of_sine = (
        share * cosine + turned * (sine + turned),
        share * sine + turned * (cosine + turned),
    )
    halves = [a * of_cosine + b * of_sine, b * of_cosine + a * of_sine]
    return np.asarray(np.concatenate(halves, axis=-1) + 2 * min_subnormal(dtype))


def _exempt(dtype: DType, x: Array, positions: Array, base: float) -> Array:
    """Where the bound reaches both sides of overflow, or decides the sign of an infinity."""
    angles, y = _angles(x, positions, base), np.abs(_rope(x, positions, base))
    nearest_zero = np.minimum(np.abs(np.cos(angles)), np.abs(np.sin(angles)))
    is_unsure = np.tile(nearest_zero < _angle_error(dtype, x, positions, base), 2)
    has_infinity = np.isinf(x) | np.roll(np.isinf(x), x.shape[-1] // 2, axis=-1)
    is_near = np.abs(y - overflow_threshold(dtype)) <= _bound(dtype, x, positions, base)
    return np.asarray(is_near | (has_infinity & is_unsure))


def _draw_far(rng: Generator, shape: Shape, dtype: DType) -> Array:
    lowest, highest = integer_range(dtype)
    return rng.integers(max(lowest, -_FAR), min(highest, _FAR), shape, endpoint=True)


def _setups(shape: Shape) -> list[Setup]:
    if not shape:
        return []
    *leading, width = shape
    x = (*leading, width + width % 2)
    choices = [tuple(leading), tuple(leading[-1:]), (*leading[:-1], 1)[: len(leading)], ()]
    return [Setup(x, positions) for positions in dict.fromkeys(choices)]


ROPE = Templated(
    "rope",
    doc="Rotates the pairs (x[i], x[i + n/2]) of the last axis by positions * base^(-2i/n).",
    prepare=_bind,
    gradient=lambda x, positions, dout, dx, base: _bind(dout, positions, dx, base, -1)(),
    shape_rule=_shape,
    inputs=["x", Input("positions", dtypes=INTEGERS, domain=Distribution("far", _draw_far))],
    dtypes=FLOATS,
    attrs={"base": Attr(float, 10_000.0, minimum=1e-30, maximum=1e30, examples=[500_000.0])},
    reference=_rope,
    reference_in="extended",
    domain=[{"positions": whole_numbers(0, 40)}, {"positions": Distribution("far", _draw_far)}],
    tolerance=Tolerance(
        ulp=1,
        bound=_bound,
        exempt=_exempt,
        signed_zero=False,
        reason="the errors of the angle, of its sine and cosine, and of two products",
    ),
    in_place=True,
    shapes=_setups,
    # Heads that share positions, with rows left over; and rows that several blocks share.
    edges=[Setup((2, 3, 23, 128), (2, 1, 23)), Setup((3, 1072), (3,)), Setup((2, 518), (2,))],
    paths=["vectors", "elements"],
    path_of=lambda x, positions, out, base: "vectors" if _has_vectors(x, out) else "elements",
    inputs_at=lambda index, *shapes: [index, ()],
)
