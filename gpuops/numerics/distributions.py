"""Seeded sources of test data. Each gives values of whichever dtype it is asked for."""

import hashlib
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from gpuops.errors import UsageError, brief
from gpuops.numerics.arguments import (
    as_tuple,
    not_none,
    require_flags,
    require_functions,
    require_numbers,
    require_text,
)
from gpuops.numerics.dtypes import (
    Array,
    DType,
    Shape,
    as_dtype,
    bits,
    chunks,
    convert,
    float_info,
    integer_range,
    is_float,
    is_float8,
    poison_bits,
    unsigned_dtype,
    widen,
)

Generator = np.random.Generator


@dataclass(frozen=True)
class Distribution:
    """A name for case ids, and a function of a NumPy generator, a shape and a dtype."""

    name: str
    draw: Callable[[Generator, Shape, DType], Array]

    def __post_init__(self) -> None:
        require_text(name=self.name)
        require_functions(draw=self.draw)

    def __repr__(self) -> str:
        return self.name

    def sample(self, shape: Shape, dtype: object, seed: int | Generator = 0) -> Array:
        shape, known = _as_shape(shape), as_dtype(dtype)
        values = convert(self.draw(_as_generator(seed), shape, known), known)
        if values.shape != shape:
            raise UsageError(f"{self.name} drew the shape {values.shape}, not {shape}")
        return values


@dataclass(frozen=True)
class Joint:
    """For inputs that depend on one another: `draw(rng, shapes, dtypes)` gives an array each."""

    name: str
    draw: Callable[[Generator, Sequence[Shape], Sequence[DType]], Sequence[Array]]

    def __post_init__(self) -> None:
        require_text(name=self.name)
        require_functions(draw=self.draw)

    def __repr__(self) -> str:
        return self.name

    def sample(
        self, shapes: Sequence[Shape], dtypes: Sequence[object], seed: int | Generator = 0
    ) -> list[Array]:
        shapes = tuple(map(_as_shape, as_tuple("shapes", shapes)))
        known = [as_dtype(dtype) for dtype in as_tuple("dtypes", dtypes)]
        drawn = list(map(np.asarray, self.draw(_as_generator(seed), shapes, known)))
        if (found := [array.shape for array in drawn]) != list(shapes):
            raise UsageError(f"{self.name} drew the shapes {found}, not {list(shapes)}")
        return list(map(convert, drawn, known))


def _as_shape(shape: Shape) -> Shape:
    with suppress(TypeError):
        if min(extents := tuple(map(operator.index, shape)), default=0) >= 0:
            return extents
    raise UsageError(f"a shape is a tuple of whole numbers, not {brief(shape)}")


def _as_generator(seed: int | Generator) -> Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise UsageError(f"a seed is a whole number or a Generator, not {brief(seed)}") from None


def generator(seed: int, *keys: str | int) -> Generator:
    """A stream that depends on the seed and the keys, and on nothing else."""
    digest = hashlib.sha256(repr((int(seed), *keys)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def uniform(low: float, high: float) -> Distribution:
    """Between the bounds, both included, as far as the dtype reaches."""
    require_numbers(low=low, high=high)
    name = f"uniform({low:g}, {high:g})"
    if not -math.inf < low <= high < math.inf:
        raise UsageError(f"{name} needs finite bounds, the lower one first")

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        first, last = _representable(name, low, high, dtype)
        if not is_float(dtype):
            return rng.integers(int(first), int(last), shape, dtype, endpoint=True)
        values = np.asarray(rng.random(shape))
        with np.errstate(over="ignore"):
            for share in chunks(values):
                share[...] = (first * (1 - share) + last * share).clip(first, last)
        return values

    return Distribution(name, draw)


def normal(mean: float = 0, std: float = 1) -> Distribution:
    """Clipped to the dtype's finite range, and rounded to whole numbers for integers."""
    require_numbers(mean=mean, std=std)
    name = f"normal({mean:g}, {std:g})"
    if not (math.isfinite(mean) and 0 <= std < math.inf):
        raise UsageError(f"{name} needs a finite mean, and a finite spread of at least 0")
    return Distribution(name, lambda rng, shape, dtype: _fit(rng.normal(mean, std, shape), dtype))


def log_uniform(
    low: float | None = None, high: float | None = None, *, signed: bool | None = None
) -> Distribution:
    """Every order of magnitude equally often.

    Without bounds it spans the dtype, subnormals and negative values included. With a bound it is
    positive, unless `signed`.
    """
    require_numbers(**not_none(low=low, high=high))
    require_flags(signed=signed)
    if signed is None:
        signed = low is None and high is None
    bounds = "" if low is None and high is None else f"({low}, {high})"
    name = f"{'signed' if signed else 'positive'}_log_uniform{bounds}"
    if any(bound is not None and not 0 < bound < math.inf for bound in (low, high)):
        raise UsageError(f"{name} needs finite bounds above 0")

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        smallest = float(float_info(dtype).smallest_subnormal) if is_float(dtype) else 1
        first, last = map(float, _representable(name, low or smallest, high or math.inf, dtype))
        values = np.asarray(rng.uniform(math.log2(first), math.log2(last), shape))
        with np.errstate(over="ignore", under="ignore"):
            np.exp2(values, out=values).clip(first, last, out=values)
        if signed and dtype.kind not in "ub":
            values *= 2 * rng.integers(0, 2, shape).astype(np.int8) - 1
        return _fit(values, dtype)

    return Distribution(name, draw)


def integers() -> Distribution:
    """The dtype's whole range. For a float dtype, the whole numbers that it holds with no gap."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        if not is_float(dtype):
            return rng.integers(*integer_range(dtype), shape, dtype, endpoint=True)
        top = 2 << float_info(dtype).nmant
        return rng.integers(-top, top, shape, endpoint=True)

    return Distribution("integers", draw)


def booleans(probability: float = 0.5) -> Distribution:
    """1 with that probability, else 0."""
    require_numbers(probability=probability)
    if not 0 <= probability <= 1:
        raise UsageError(f"a probability lies between 0 and 1, and {probability} does not")
    name = "booleans" if probability == 0.5 else f"booleans({probability:g})"
    return Distribution(name, lambda rng, shape, _: np.asarray(rng.random(shape) < probability))


def random_bits() -> Distribution:
    """Every bit pattern alike, save the NaN that marks unwritten outputs."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        if not is_float(dtype):
            return integers().draw(rng, shape, dtype)
        patterns = integers().draw(rng, shape, unsigned_dtype(dtype))
        if is_float8(dtype):  # whose poison is no NaN where a NaN is expected
            return np.asarray(patterns).view(dtype)
        magnitude = patterns & (1 << 8 * dtype.itemsize - 1) - 1
        return np.asarray(patterns ^ (magnitude == poison_bits(dtype))).view(dtype)

    return Distribution("bits", draw)


def special_values() -> Distribution:
    """NaN, infinities, zeros, subnormals, extremes and halves; or an integer type's edges."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        return np.asarray(specials(dtype)[rng.integers(0, specials(dtype).size, shape)])

    return Distribution("special", draw)


def typical() -> Distribution:
    """The domain of an input that declares none: standard normal floats, any other value alike."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        return (normal() if is_float(dtype) else integers()).draw(rng, shape, dtype)

    return Distribution("typical", draw)


@cache
def specials(dtype: DType) -> Array:
    if is_float(dtype):
        info = float_info(dtype)
        tiny, min_normal = float(info.smallest_subnormal), float(info.smallest_normal)
        eps = float(info.eps)
        near_zero = [0, tiny, min_normal - tiny, min_normal, eps]
        near_one = [0.5, 1 - eps / 2, 1, 1 + eps, 1.5, 2, 2.5, 3]
        sizes = np.array([*near_zero, *near_one, 1 / eps, float(info.max), math.inf, math.nan])
        values = convert(np.concatenate([sizes, -sizes]), dtype)
    else:
        lowest, highest = integer_range(dtype)
        middle, root = highest // 2, 1 << 4 * dtype.itemsize
        edges = {lowest, lowest + 1, middle, middle + 1, highest - 1, highest, root - 1, root}
        candidates = edges | set(range(-3, 4))
        values = np.array(sorted(n for n in candidates if lowest <= n <= highest), dtype)
    values.flags.writeable = False
    return values


def with_neighbours(points: Sequence[float], dtype: DType) -> Array:
    """The points that the dtype reaches, and the value on either side of each."""
    if is_float(dtype):
        nearest = bits(convert(np.array(points, np.float64), dtype))
        # Below a zero's bits lies a NaN.
        return np.concatenate([nearest - (nearest << 1 != 0), nearest, nearest + 1]).view(dtype)
    lowest, highest = integer_range(dtype)
    near = (round(point) + step for point in points for step in (-1, 0, 1))
    return np.array([n for n in near if lowest <= n <= highest], dtype)


@lru_cache(maxsize=1024)
def _representable(name: str, low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The least and the greatest value of the dtype between the bounds."""
    first: float
    last: float
    if is_float(dtype):
        top = float(float_info(dtype).max)
        first, last = _at_least(max(low, -top), dtype), -_at_least(max(-high, -top), dtype)
    else:
        lowest, highest = integer_range(dtype)
        first, last = math.ceil(max(low, lowest)), math.floor(min(high, highest))
    if first > last:
        raise UsageError(f"{name} holds no value of {dtype}")
    return first, last


def _at_least(bound: float, dtype: DType) -> float:
    nearest = convert([float(bound)], dtype)
    if widen(nearest)[0] < bound:
        nearest = (bits(nearest) + 1 if bound > 0 else bits(nearest) - 1).view(dtype)
    return float(widen(nearest)[0])


def _fit(drawn: Array, dtype: DType) -> Array:
    """In place, since fresh memory costs more than the arithmetic."""
    values = np.asarray(drawn)
    if is_float(dtype):
        top = float(float_info(dtype).max)
        return values.clip(-top, top, out=values)
    lowest, highest = integer_range(dtype)
    # The greatest 64-bit integers round up as floats, out of range.
    ceiling = highest if float(highest) == highest else math.nextafter(highest, 0)
    np.rint(values, out=values)
    return values.clip(float(lowest), float(ceiling), out=values)
