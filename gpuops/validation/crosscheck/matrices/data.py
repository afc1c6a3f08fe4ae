"""Operands for a product, as bits. Each kind of data aims at rules that the others do not reach."""

from collections.abc import Callable

import numpy as np

from gpuops.emulator.tensor_cores.forms import MatrixProduct
from gpuops.emulator.tensor_cores.fragments import Fragment
from gpuops.numerics.distributions import Generator
from gpuops.numerics.dtypes import (
    BFLOAT16,
    E4M3,
    E5M2,
    Array,
    DType,
    Shape,
    bits,
    convert,
    float_info,
)

FLOAT_DTYPES: dict[str, DType] = {
    **{"f16": np.dtype("f2"), "bf16": BFLOAT16, "e4m3": E4M3, "e5m2": E5M2},
    **{"f32": np.dtype("f4"), "tf32": np.dtype("f4"), "f64": np.dtype("f8")},
}

# From the generator, the shape, the dtype, and the accumulator's dtype unless this is it.
FloatDraw = Callable[[Generator, Shape, DType, DType | None], Array]


def _normal(rng: Generator, shape: Shape, dtype: DType, _: DType | None) -> Array:
    return rng.normal(size=shape)


def _wide(rng: Generator, shape: Shape, dtype: DType, _: DType | None) -> Array:
    """Terms far apart, which alignment cuts."""
    return rng.normal(size=shape) * 2.0 ** rng.integers(-9, 6, shape)


def _sparse(rng: Generator, shape: Shape, exponents: Array) -> Array:
    return np.where(rng.random(shape) < 0.7, rng.normal(size=shape) * 2.0**exponents, 0)


def _tiny(rng: Generator, shape: Shape, dtype: DType, sums: DType | None) -> Array:
    """Subnormals, and products about as small as the accumulator's subnormals."""
    exponent = float_info(dtype).minexp
    if sums is not None:
        exponent = max(exponent, float_info(sums).minexp // 2 - 1)
    by_row = rng.integers(-6, 3, (*shape[:-1], 1))
    return _sparse(rng, shape, exponent + by_row)


def _subnormal(rng: Generator, shape: Shape, dtype: DType, _: DType | None) -> Array:
    """Rows of subnormals and zeros meet large ones, so their exponents decide the alignment."""
    info = float_info(dtype)
    exponents = rng.choice([info.minexp - 2, info.maxexp // 2], (*shape[:-1], 1))
    return _sparse(rng, shape, exponents)


def _huge(rng: Generator, shape: Shape, dtype: DType, sums: DType | None) -> Array:
    """Products and partial sums on either side of the accumulator's largest value."""
    largest = float(float_info(dtype).max)
    if sums is not None:
        largest = min(largest, float(float_info(sums).max) ** 0.5 * 1.25)
    return rng.uniform(-1, 1, shape) * largest


def _zeros(rng: Generator, shape: Shape, dtype: DType, _: DType | None) -> Array:
    """Zeros of one sign along a row, and ones that may cancel."""
    signs = rng.choice([-1.0, 1.0], (*shape[:-1], 1))
    return np.where(rng.random(shape) < 1 / shape[-1], rng.choice([-1.0, 1.0], shape), signs * 0.0)


def _special(rng: Generator, shape: Shape, dtype: DType, _: DType | None) -> Array:
    rare = rng.choice([np.inf, np.inf, -np.inf, np.nan], shape)
    return np.where(rng.random(shape) < 0.4 / shape[-1], rare, rng.integers(-2, 3, shape))


_FLOAT_DRAWS: dict[str, FloatDraw] = {
    draw.__name__.lstrip("_"): draw
    for draw in (_normal, _wide, _tiny, _subnormal, _huge, _zeros, _special)
}


def kinds_of_data(form: MatrixProduct) -> list[str]:
    return ["bits", *(_FLOAT_DRAWS if form.d.type in FLOAT_DTYPES else ["limits"])]


def draw_operands(form: MatrixProduct, kind: str, rng: Generator, blocks: int) -> list[Array]:
    def draw(fragment: Fragment) -> Array:
        shape, is_accumulator = (blocks, fragment.rows, fragment.columns), fragment is form.c
        if kind in _FLOAT_DRAWS:
            dtype, sums = FLOAT_DTYPES[fragment.type], FLOAT_DTYPES[form.d.type]
            values = _FLOAT_DRAWS[kind](rng, shape, dtype, None if is_accumulator else sums)
            return bits(convert(values, dtype))
        if kind == "limits" and is_accumulator:  # a few products from where 32 bits wrap
            reach = 4 << 2 * form.a.bits
            return rng.integers((1 << 31) - reach, (1 << 31) + reach, shape, np.uint64)
        return rng.integers(0, 1 << fragment.bits, shape, np.uint64)

    return [draw(fragment) for fragment in (form.a, form.b, form.c)]
