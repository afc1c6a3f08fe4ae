"""The kinds of data that a check tries."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuops.checker.domains import AllowedValues
from gpuops.checker.options import CheckOptions
from gpuops.checker.symptoms import IGNORED, LOST_DIGITS, MASKED
from gpuops.core.spec import Shape
from gpuops.numerics.distributions import (
    Generator,
    generator,
    log_uniform,
    normal,
    random_bits,
    special_values,
    uniform,
)
from gpuops.numerics.dtypes import (
    BOOL,
    E4M3,
    Array,
    DType,
    convert,
    float_info,
    integer_range,
    is_float,
    is_float8,
    saturate,
)

Draw = Callable[[Generator, Shape, DType], Array]


class ValueKind(NamedTuple):
    """An input that it gives nothing for gets ordinary values."""

    words: str
    floats: Draw | None = None
    integers: Draw | None = None
    is_biased: bool = False  # its values are so alike that roundings add up
    is_extreme: bool = False  # it is drawn to overflow the intermediate results of a sum
    in_turn: bool = False  # for one input at a time: a NaN in all would leave nothing else to see
    is_wide: bool = False  # worth trying on the longest rows too
    bools: Draw | None = None
    indices: Callable[[Generator, Shape, int, int], Array] | None = None  # takes their two ends
    others: Draw | None = None  # for the floats whose turn it is not
    looks_for: str | None = None  # the only kind of wrong value that it is to show
    turn: int = 0  # among the float tensors
    along: str | None = None  # the dimension that its pattern runs along, if not the last axis

    def draw(
        self,
        options: CheckOptions,
        position: int,
        domain: AllowedValues,
        shape: Shape,
        rng: Generator,
    ) -> Array | None:
        dtype, floats = domain.dtype, options.float_tensors
        if domain.is_own or position in options.scalars:
            return None
        if self.indices and (ends := domain.index_range):
            return np.asarray(self.indices(rng, shape, *ends), dtype)
        draw = self.floats if is_float(dtype) else self.bools if dtype == BOOL else self.integers
        if self.in_turn and position not in floats[self.turn : self.turn + 1]:
            draw = self.others if is_float(dtype) else None
        if draw is None:
            return None
        axes = options.sized.signature.inputs[position].extents if options.sized else None
        if along := [axis for axis, extent in enumerate(axes or ()) if self.along in extent.names]:
            rows = draw(rng, (*np.delete(shape, along[-1]).tolist(), shape[along[-1]]), dtype)
            return _held(np.ascontiguousarray(np.moveaxis(rows, -1, along[-1])), dtype)
        return _held(np.asarray(draw(rng, shape, dtype)), dtype)

    def applies(self, options: CheckOptions, position: int, domain: AllowedValues) -> bool:
        return self.draw(options, position, domain, (1,), generator(0)) is not None

    def turns(self, options: CheckOptions) -> list["ValueKind"]:
        count = len(options.float_tensors) if self.in_turn else 1
        return [self._replace(turn=turn) for turn in range(count)]


def _held(values: Array, dtype: DType) -> Array | None:
    """Everyday values are out of float8's range, and must not turn into NaN or infinity."""
    if not is_float8(dtype) or values.dtype == dtype:
        return convert(values, dtype)
    if dtype == E4M3 and np.isinf(values).any():
        return None
    return np.where(np.isinf(values), convert(values, dtype), saturate(values, dtype))


def _far_below_zero(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return uniform(-12_000, -11_000).draw(rng, shape, np.dtype("f4") if is_float8(dtype) else dtype)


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


def _zero_among_negatives(rng: Generator, shape: Shape, _: DType) -> Array:
    return np.where(_one_in_each_row(rng, shape), -0.0, rng.uniform(-5, -1, shape))


def _near(size: float) -> Draw:
    return lambda rng, shape, _: np.asarray(size * rng.uniform(0.8, 1.2, shape))


def _around(size: float) -> Draw:
    return lambda rng, s, _: np.asarray(size * rng.uniform(0.5, 2, s) * rng.choice([-1, 1], s))


def _repeating(rng: Generator, shape: Shape, low: int, high: int) -> Array:
    dtype = np.uint64 if high >= 1 << 63 else np.int64
    return np.asarray(rng.choice(rng.integers(low, high, 3, dtype, endpoint=True), shape))


def _far_offset(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Where floats are whole numbers, and so differences are exact."""
    return np.asarray(rng.normal(-1.2 / float(float_info(dtype).eps), 1, shape))


def _sparse(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Few enough terms that a sum of millions still shows a lost one."""
    values = np.zeros(math.prod(shape), dtype)
    for part in (values[:: values.size // 1021 + 1], values[-1024:]):
        part[...] = rng.uniform(0.5, 2, part.size)
    return values.reshape(shape)


_NORMAL = normal().draw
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
    ValueKind("large values that cancel", _cancelling, is_biased=True, in_turn=True),
    ValueKind("the lowest integer", None, _full(lambda dtype: integer_range(dtype)[0])),
    ValueKind("the highest integer", None, _full(lambda dtype: integer_range(dtype)[1])),
    ValueKind("rising values", lambda _, shape, __: (_columns(shape) % 1024) / 8, is_biased=True),
    ValueKind("widely spread values", normal(0, 100).draw, normal(0, 1000).draw),
    ValueKind("heavy tails", lambda rng, shape, _: np.clip(rng.standard_cauchy(shape), -1e4, 1e4)),
    ValueKind(
        "a large mean", lambda rng, shape, _: rng.uniform(1449.5, 1450.5, shape), is_biased=True
    ),
    ValueKind("a large negative mean", _far_below_zero, is_biased=True),
    ValueKind("integers of every size", None, random_bits().draw),
    ValueKind("the edges of an integer's range", None, special_values().draw),
    *(
        ValueKind(words, _with(value, where), in_turn=True)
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
        in_turn=True,
        is_extreme=True,
    ),
)

# These come on top of the two above.
AMONG_NEGATIVES = ValueKind("-0.0 among negative values", _zero_among_negatives, in_turn=True)
MIXED = tuple(
    ValueKind(words, own, in_turn=True, others=others)
    for words, own, others in [
        ("one input negative, and the others positive", uniform(-5, -1).draw, uniform(1, 5).draw),
        ("one input far below zero, and the others far above", _near(-300), _near(300)),
        ("one input widely spread", normal(0, 100).draw, _NORMAL),
        ("one input small", normal(0, 1e-3).draw, _NORMAL),
        ("one input of zeros", _ZEROS, _NORMAL),
    ]
)
# Where an epsilon begins to count, whether it is added to a length or to its square.
SMALL = (ValueKind("values near 1e-3", _around(1e-3)), ValueKind("values near 1e-8", _around(1e-8)))
INDICES = (
    ValueKind("the lowest index throughout", indices=lambda _, s, low, high: np.full(s, low)),
    ValueKind("the highest index throughout", indices=lambda _, s, low, high: np.full(s, high)),
    ValueKind("indices at both ends", indices=lambda rng, s, *ends: rng.choice(ends, s)),
    ValueKind("indices that repeat", indices=_repeating),
)
MASKS = tuple(
    ValueKind(words, _with(-np.inf, where), in_turn=True, looks_for=MASKED)
    for words, where in [
        ("a mask of -inf", lambda rng, s: (rng.random(s) < 0.3) & ~_one_in_each_row(rng, s)),
        ("a mask of -inf on all but the end", lambda _, s: _columns(s) < _columns(s).max()),
        ("a mask of -inf on all but the start", lambda _, s: _columns(s) > 0),
    ]
)
FAR_OFFSET = ValueKind("a far offset", _far_offset, in_turn=True, looks_for=LOST_DIGITS)
UNUSED = ValueKind("NaN in elements that the reference ignores", looks_for=IGNORED)
SPARSE = ValueKind("mostly zeros", _sparse)
CROWDING = ValueKind("ordinary values, for more blocks than are resident at once")
BY_WORDS = {
    kind.words: kind
    for kind in (
        ORDINARY,
        *ACCUMULATING,
        AMONG_NEGATIVES,
        *MIXED,
        *MASKS,
        FAR_OFFSET,
        UNUSED,
        SPARSE,
    )
}
