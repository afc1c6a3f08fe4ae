"""What roundings on the way can explain, beyond those of a sum in the compute type."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from gpuops.checker.conditioning import PATTERNS, Direction, as_floats, row_sizes
from gpuops.checker.reference import Reference
from gpuops.numerics.dtypes import Array, DType, float_info, is_float, is_float8, widen
from gpuops.numerics.ulp import is_rounded_from

_FLOAT32_EPS = 2.0**-23
_MAX_SHARE = 1 / 8  # past this, no digit is left to check
_WORTH_GATHERING = 1 << 12  # elements


class Perturbations:
    """Of one output, for one set of inputs. Each method calls the reference several times.

    Results are right only where `wanted`, which spares an elementwise reference the rest.
    """

    def __init__(
        self,
        reference: Reference,
        inputs: Sequence[Array],
        output: int,
        exact: Array,
        wanted: Array | None,
    ) -> None:
        self._reference, self._inputs, self._output = reference, inputs, output
        self._exact = widen(exact).astype(np.float64) if is_float(exact.dtype) else exact
        self._wanted: Array | None = None
        if wanted is not None and reference.is_elementwise and wanted.size > _WORTH_GATHERING:
            self._gather(wanted)
        self._wide, movable = as_floats(self._inputs)
        self._movable = [position for position, moves in enumerate(movable) if moves]

    def _gather(self, wanted: Array) -> None:
        """Unless the reference's results depend on where they stand."""
        row = (*[1] * (wanted.ndim - 1), -1)
        whole = [np.broadcast_to(x, wanted.shape) if x.ndim else x for x in self._inputs]
        inputs = [x[wanted].reshape(row) if x.ndim else x for x in whole]
        results, exact = self._reference.attempt(inputs), self._exact[wanted].reshape(row)
        if results and np.array_equal(results[self._output], exact, equal_nan=True):
            self._inputs, self._exact, self._wanted = inputs, exact, wanted

    def _scattered(self, values: Array) -> Array:
        if self._wanted is None:
            return np.asarray(values)
        whole = np.zeros(self._wanted.shape, values.dtype)
        whole[self._wanted] = values.reshape(-1)
        return whole

    @cached_property
    def without_signs(self) -> Array:
        """The result for the inputs' sizes: of a sum of products, the sum of its terms' sizes."""
        return _finite(self._with({i: np.abs(self._wide[i]) for i in self._movable}))

    @property
    def unscaled(self) -> Array:
        """As `without_signs`, but no factor below 1, such as a GEMM's alpha, hides a sum's size."""
        return _finite(self._with({i: np.maximum(np.abs(self._wide[i]), 1) for i in self._movable}))

    @cached_property
    def imbalance(self) -> float:
        """How far one sign prevails among the terms of some result, from 0 to 1."""
        shares = _finite(self._exact / self.without_signs)
        return min(float(shares.max(initial=0)), 1)

    @property
    def terms(self) -> Array:
        return self._scattered(self._terms)

    @cached_property
    def _terms(self) -> Array:
        """How large the terms of each result may be.

        Terms that cancel show their size once the inputs' signs change, and a constant term does
        once an input is 1. A product of the inputs caps that, since exp has no such terms.
        """
        wide, floats = self._wide, self._movable
        variants = [{i: -np.abs(wide[i]) for i in floats}]
        variants += [{i: -wide[i]} for i in floats] * (len(floats) > 1)
        variants += [{i: np.copysign(1, wide[i])} for i in floats]
        found = (_finite(self._with(changes)) for changes in variants)
        largest = reduce(np.maximum, found, self.without_signs)
        sizes = [np.maximum(_finite(wide[i]), 1) for i in floats]
        if not self._reference.is_elementwise:  # one input may hold both factors
            sizes = [size.max(initial=1) for size in sizes] * (2 if len(sizes) == 1 else 1)
        return np.asarray(np.maximum(_finite(self._exact), np.minimum(largest, math.prod(sizes))))

    def bound(self, share: float) -> Array:
        """If every input is off by that share, and every term by half of it."""
        if self._reference.is_elementwise:
            moved = sum(self._slope(position, share) for position in self._movable)
        else:
            changes = (_finite(y - self._exact) for y in self._nearby(share, PATTERNS[3:]))
            moved = reduce(np.maximum, changes) + share * row_sizes(self._exact, self._inputs)
        return self._scattered(moved + share / 2 * self._terms)

    def in_precision(self, dtype: DType, length: int = 0, is_biased: bool = False) -> Array:
        """Values are rounded to that dtype a few times, and partial sums of `length` terms too."""
        sums = max(math.sqrt(length) / 2, length / 4 * is_biased)
        eps = float(float_info(dtype).eps)
        of_positions = self._scattered(self._of_positions(16 * min(eps, _FLOAT32_EPS)))
        return np.asarray(self.bound(min(eps * (2 + sums), _MAX_SHARE)) + of_positions)

    def _of_positions(self, share: float) -> Array:
        """An angle is a position times a rate, which comes of a power. A position is an integer
        input, or an index along a leading axis. No kernel holds one in under 24 bits."""
        integers = [position for position, x in enumerate(self._wide) if x.dtype.kind in "iu"]
        moved = sum((self._slope(i, share) for i in integers), np.zeros(self._exact.shape))
        if self._exact.ndim < 2 or self._reference.is_elementwise:
            return moved
        index = reduce(np.maximum, np.indices((*self._exact.shape[:-1], 1), sparse=True))
        sizes = _finite(self._exact).max(-1, keepdims=True)  # a rotation mixes a row's elements
        return np.asarray(moved + share / 4 * index * sizes)

    def reach(self, actual: Array, share: float) -> Array:
        """Where inputs that are off by that share take a step of the result as far as `actual`."""
        results = [*self._nearby(share, PATTERNS), *self._nearby(-share, PATTERNS)]
        results += [
            self._with({position: self._wide[position] * (1 + step)})
            for position in self._movable
            for step in (-share, share)
        ]
        lowest, highest = (self._scattered(reduce(end, results)) for end in (np.fmin, np.fmax))
        if is_float8(actual.dtype):
            return is_rounded_from(actual, lowest, highest)
        got = widen(actual)
        slack = float(float_info(actual.dtype).eps) * _finite(got) if is_float(got.dtype) else 0
        return np.asarray((lowest <= got + slack) & (got - slack <= highest))

    def digits_lost(self, actual: Array, length: int, of_hardware: float) -> Array:
        """Where the error is far above any that the reference makes in float32, if most are."""
        nowhere = np.zeros(actual.shape, bool)
        results = self._reference.attempt(self._inputs, np.float32)
        own = results[self._output] if results else nowhere
        if own.dtype != np.float32 or own.shape != actual.shape or not np.isfinite(own).all():
            return nowhere
        scale = np.abs(self._exact) + np.sqrt(np.mean(self._exact**2))
        rounding = max(4 * math.sqrt(length) * _FLOAT32_EPS, float(float_info(actual.dtype).eps))
        kept = max(float(_finite((own - self._exact) / scale).max()), rounding, of_hardware)
        lost = _finite(widen(actual) - self._exact) > 64 * kept * scale
        return np.asarray(lost) if lost.mean() > 0.5 else nowhere

    def _slope(self, position: int, share: float) -> Array:
        """Measured between two moved inputs, so that a jump at this very one does not count."""
        x, changes = self._wide[position], []
        for step in (-share, share):
            far, near = (self._with({position: x * (1 + part)}) for part in (step, step / 2))
            changes.append(2 * _finite(far - near))
        return np.asarray(np.maximum(*changes))

    def _nearby(self, share: float, patterns: list[Direction]) -> Iterator[Array]:
        for pattern in patterns:
            pairs = ((position, self._wide[position]) for position in self._movable)
            yield self._with({i: x + np.abs(x) * pattern(x, i) * share for i, x in pairs})

    def _with(self, changes: dict[int, Array]) -> Array:
        """The exact result itself, if the reference refuses those inputs."""
        inputs = [np.asarray(changes.get(position, x)) for position, x in enumerate(self._wide)]
        results = self._reference.attempt(inputs)
        if results is None or results[self._output].shape != self._exact.shape:
            return self._exact
        return widen(results[self._output])


def _finite(values: Array) -> Array:
    """Their sizes, with 0 for an infinity or a NaN."""
    return np.asarray(np.where(np.isfinite(values), np.abs(values), 0), np.float64)
