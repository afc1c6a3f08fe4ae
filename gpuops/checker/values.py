"""The kinds of data that a check tries."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuops.checker.options import CheckOptions
from gpuops.core.spec import Shape
from gpuops.harness.data import Data, all_values, from_tables
from gpuops.numerics.distributions import (
    Distribution,
    Generator,
    log_uniform,
    normal,
    random_bits,
    special_values,
    specials,
    uniform,
    with_neighbours,
)
from gpuops.numerics.dtypes import BOOL, Array, DType, convert, float_info, integer_range, is_float

_MAX_COMBINATIONS = 1 << 16

Draw = Callable[[Generator, Shape, DType], Array]


class ValueKind(NamedTuple):
    """An input that it gives nothing for gets ordinary values."""

    words: str
    floats: Draw | None = None
    integers: Draw | None = None
    is_biased: bool = False  # its values are so alike that roundings add up
    is_extreme: bool = False  # it is drawn to overflow the intermediate results of a sum
    first_only: bool = False  # a NaN in every input would leave nothing else to see
    is_wide: bool = False  # worth trying on the longest rows too
    bools: Draw | None = None

    def draw(
        self, options: CheckOptions, position: int, shape: Shape, rng: Generator
    ) -> Array | None:
        dtype = options.dtypes[position]
        draw = self.floats if is_float(dtype) else self.bools if dtype == BOOL else self.integers
        first = next((i for i, other in enumerate(options.dtypes) if is_float(other)), 0)
        is_own = isinstance(options.domains[position], Distribution)
        if draw is None or is_own or (self.first_only and position != first):
            return None
        return convert(draw(rng, shape, dtype), dtype)


def _ties(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return np.asarray(rng.integers(0 if dtype.kind == "u" else -2, 3, shape))


def _negative_integers(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return (uniform(0, 3) if dtype.kind == "u" else uniform(-100, -1)).draw(rng, shape, dtype)


def _columns(shape: Shape) -> Array:
    return np.broadcast_to(np.arange(shape[-1]), shape) if shape else np.zeros((), int)


def _one_in_each_row(rng: Generator, shape: Shape) -> Array:
    """The first row has it last, and the second first."""
    last = shape[-1] - 1 if shape else 0
    chosen = rng.integers(0, last + 1, (*shape[:-1], 1)[: len(shape)])
    chosen.flat[: min(chosen.size, 2)] = [last, 0][: chosen.size]
    return np.asarray(_columns(shape) == chosen)


def _with(value: float, where: Callable[[Generator, Shape], Array]) -> Draw:
    return lambda rng, shape, _: np.where(where(rng, shape), value, rng.normal(size=shape))


def _spike(rng: Generator, shape: Shape, _: DType) -> Array:
    return np.asarray(_one_in_each_row(rng, shape) * 100)


def _one_true(rng: Generator, shape: Shape, _: DType) -> Array:
    return _one_in_each_row(rng, shape)


def _all_but_one(rng: Generator, shape: Shape, _: DType) -> Array:
    return ~_one_in_each_row(rng, shape)


def _two_in_each_row(rng: Generator, shape: Shape) -> Array:
    return np.asarray(
        _one_in_each_row(rng, shape) | (_columns(shape) == _columns(shape).max() // 2)
    )


def _full(value: Callable[[DType], float]) -> Draw:
    return lambda _, shape, dtype: np.full(shape, value(dtype), dtype)


def _cancelling(_: Generator, shape: Shape, __: DType) -> Array:
    """Any two of one sign overflow float16, though the whole row sums to nearly nothing."""
    return np.where(2 * _columns(shape) <= _columns(shape).max(), 2.0**15, -(2.0**15))


def _scaled(power: float) -> Draw:
    """Near that power of the largest float, so that a square is out of range."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        return np.asarray(rng.uniform(-2, 2, shape) * float(float_info(dtype).max) ** power)

    return draw


_ZEROS, _TENTHS, _SEVENS = _full(lambda _: 0), _full(lambda _: 0.1), _full(lambda _: 7)

ORDINARY = ValueKind("ordinary values")
ELEMENTWISE = (
    ValueKind("values from 0 to 1", uniform(0, 1).draw),
    ValueKind("widely spread values", normal(0, 10).draw, normal(0, 1000).draw),
    ValueKind("widely spread values", normal(0, 300).draw, normal(0, 1e5).draw),
    ValueKind("ties", _ties, _ties),
    ValueKind("small values", log_uniform(1e-9, 1, signed=True).draw),
    ValueKind("values of every size", log_uniform().draw, log_uniform().draw),
    ValueKind("random bits", random_bits().draw, random_bits().draw),
)
ACCUMULATING = (
    ValueKind("values from 0 to 1", uniform(0, 1).draw, uniform(0, 1).draw, is_wide=True),
    ValueKind("negative values", uniform(-5, -1).draw, _negative_integers),
    ValueKind("ties", _ties, _ties, is_biased=True, is_wide=True),
    ValueKind("halves", lambda rng, shape, _: rng.integers(-16, 17, shape) / 2, is_biased=True),
    ValueKind(
        "one value among zeros", _spike, _spike, is_biased=True, is_wide=True, bools=_one_true
    ),
    ValueKind("one false among true", None, is_wide=True, bools=_all_but_one),
    ValueKind("zeros", _ZEROS, _ZEROS, bools=_ZEROS),
    ValueKind(
        "one value throughout", _TENTHS, _SEVENS, is_biased=True, is_wide=True, bools=_SEVENS
    ),
    ValueKind("large values that cancel", _cancelling, is_biased=True, first_only=True),
    ValueKind("the lowest integer", None, _full(lambda dtype: integer_range(dtype)[0])),
    ValueKind("the highest integer", None, _full(lambda dtype: integer_range(dtype)[1])),
    ValueKind("rising values", lambda _, shape, __: (_columns(shape) % 1024) / 8, is_biased=True),
    ValueKind("widely spread values", normal(0, 100).draw, normal(0, 1000).draw),
    ValueKind("heavy tails", lambda rng, shape, _: np.clip(rng.standard_cauchy(shape), -1e4, 1e4)),
    ValueKind(
        "a large mean", lambda rng, shape, _: rng.uniform(1449.5, 1450.5, shape), is_biased=True
    ),
    ValueKind("a large negative mean", uniform(-12_000, -11_000).draw, is_biased=True),
    ValueKind("integers of every size", None, random_bits().draw),
    ValueKind("the edges of an integer's range", None, special_values().draw),
    *(
        ValueKind(words, _with(value, where), first_only=True)
        for words, value, where in [
            ("entries masked with -inf", -np.inf, lambda rng, shape: rng.random(shape) < 0.3),
            ("a start masked with -inf", -np.inf, lambda _, s: _columns(s) < _columns(s).max()),
            ("rows of -inf", -np.inf, lambda _, shape: np.ones(shape, bool)),
            ("an infinity", np.inf, _one_in_each_row),
            ("rows of inf", np.inf, lambda _, shape: np.ones(shape, bool)),
            ("a NaN", np.nan, _one_in_each_row),
            ("two NaNs", np.nan, _two_in_each_row),
        ]
    ),
    ValueKind("huge values", _scaled(0.53), is_extreme=True),
    ValueKind("tiny values", _scaled(-0.78), is_extreme=True),
    ValueKind(
        "the lowest finite value",
        _full(lambda dtype: float_info(dtype).min),
        first_only=True,
        is_extreme=True,
    ),
)


def tables(options: CheckOptions) -> Iterator[Data]:
    """For an elementwise reference: chosen values, in every combination that fits."""
    if any(isinstance(domain, Distribution) for domain in options.domains):
        return
    positions = range(len(options.dtypes))

    def allowed(found: Sequence[Array]) -> list[Array]:
        kept = [found[i][options.allows(i, found[i])] for i in positions]
        return [table if table.size else found[i] for i, table in enumerate(kept)]

    halves = [_halves(dtype) for dtype in options.dtypes]
    yield from_tables("small whole numbers and halves", allowed(halves), _MAX_COMBINATIONS)
    if len(positions) == 1 and is_float(options.dtypes[0]):  # where thresholds tend to be
        wider = convert(np.arange(-1024, 1025) / 2, options.dtypes[0])
        yield from_tables("whole numbers and halves", allowed([wider]), _MAX_COMBINATIONS)
    edges = [_edges(options.dtypes[i], options.domains[i]) for i in positions]
    yield from_tables("special values", allowed(edges), _MAX_COMBINATIONS)
    if all(dtype.itemsize <= 2 for dtype in options.dtypes):
        every = allowed(list(map(all_values, options.dtypes)))
        yield from_tables("every value", every, _MAX_COMBINATIONS)


def _halves(dtype: DType) -> Array:
    if is_float(dtype):
        return convert(np.arange(-20, 21) / 2, dtype)
    return np.unique(with_neighbours([*range(-9, 10, 2), 16, 32, 64], dtype))


def _edges(dtype: DType, domain: object) -> Array:
    ends = [end for end in domain if math.isfinite(end)] if isinstance(domain, tuple) else []
    # Where float32 and the integers run out of digits, and exp out of range.
    ends += [2.0**23, 2.0**24, 2.0**31, 2.0**32, 88.7, -88.7] if dtype.itemsize > 2 else []
    return np.concatenate([specials(dtype), with_neighbours(ends, dtype)])
