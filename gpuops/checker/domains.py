"""The values that one input may hold, and the ordinary ones among them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpuops.checker.value_classes import CLASSES
from gpuops.errors import UsageError
from gpuops.numerics.distributions import Distribution, Generator, normal, uniform
from gpuops.numerics.dtypes import (
    E4M3,
    Array,
    DType,
    bits,
    integer_range,
    is_float,
    poison_bits,
    widen,
)
from gpuops.signatures.conditions import ValueRule
from gpuops.signatures.formulas import Known

InputDomain = Distribution | tuple[float, float] | None

_SPARES = (64, 1 << 14)  # the second try is for a condition that few values meet


@dataclass(frozen=True)
class AllowedValues:
    name: str
    dtype: DType
    given: InputDomain
    waived: frozenset[str]
    is_scalar: bool = False
    rule: ValueRule | None = None
    known: Known = field(default_factory=dict)

    @property
    def is_own(self) -> bool:
        """The caller's distribution gives all its values, and is asked only for its shape."""
        return isinstance(self.given, Distribution)

    @cached_property
    def range(self) -> tuple[float, float] | None:
        """Either end may be infinite."""
        ranges = [self.given] if isinstance(self.given, tuple) else []
        if self.rule and (self.rule.lows or self.rule.highs):
            ranges.append(self.rule.range(self.known))
        return (max(low for low, _ in ranges), min(high for _, high in ranges)) if ranges else None

    @property
    def index_range(self) -> tuple[int, int] | None:
        """Of integers with two bounds, which may well be indices or lengths."""
        if is_float(self.dtype) or not self.range or not all(map(math.isfinite, self.range)):
            return None
        (low, high), (lowest, highest) = self.range, integer_range(self.dtype)
        return max(math.ceil(low), lowest), min(math.floor(high), highest)

    @property
    def ordinary(self) -> Distribution:
        if isinstance(self.given, Distribution):
            return self.given
        if self.rule and self.rule.choices:
            options = self.rule.options(self.known)
            return Distribution("choices", lambda rng, shape, _: rng.choice(options, shape))
        is_floating = is_float(self.dtype)
        if self.range is None and self.is_scalar and self.dtype.kind != "b":
            return uniform(0.25, 2) if is_floating else uniform(2, 9)
        if self.range is None:
            return normal() if is_floating else uniform(-100, 100)
        (low, high), reach = self.range, 4 if is_floating else 100
        if low > high:
            raise UsageError(f"no value of {self.name} meets its domain and its conditions")
        if low == -math.inf:
            low = min(high, 0) - reach
        return uniform(low, high if high < math.inf else max(low, 0) + reach)

    def allows(self, values: Array) -> Array:
        """Which of the values the kernel must handle. A distribution's own values all count."""
        allowed = np.ones(values.shape, bool)
        for name in self.waived & CLASSES.keys():
            allowed &= ~CLASSES[name](values)
        if isinstance(self.given, tuple):
            wide = widen(values) if is_float(values.dtype) else values.astype(np.longdouble)
            allowed &= (wide >= self.given[0]) & (wide <= self.given[1])
        if self.rule:
            allowed &= self.rule.allows(values, self.known)
        # Copied to an output, the poison would look unwritten.
        if values.dtype == E4M3:  # which has only one other NaN
            allowed &= bits(values) != poison_bits(E4M3)
        elif is_float(values.dtype):
            allowed &= bits(values) << 1 != bits(values).dtype.type(poison_bits(values.dtype)) << 1
        return allowed

    def admit(self, values: Array, rng: Generator) -> Array:
        """The same array, or a copy with ordinary values in place of those not allowed."""
        if not (allowed := self.allows(values)).all():
            values = np.where(allowed, values, np.resize(self._spares(values, rng), values.shape))
        if self.rule and self.rule.is_distinct:
            values = self._distinct(values, rng)
        if self.rule and self.rule.is_sorted and (values[..., :-1] > values[..., 1:]).any():
            values = np.take_along_axis(values, np.argsort(widen(values)), -1)
        return values

    def _spares(self, values: Array, rng: Generator) -> Array:
        for least in _SPARES:
            shape = values.shape if self.is_own else (max(values.size, least),)
            drawn = self.ordinary.sample(shape, self.dtype, rng)
            if (spares := drawn[self.allows(drawn)]).size:
                return np.asarray(spares)
        if self.rule:
            rules = ", ".join(map(str, self.rule.conditions))
            raise UsageError(f"no value of {self.name} was found that meets {rules}")
        raise UsageError(f"every value in the domain of {self.name} is waived")

    def _distinct(self, values: Array, rng: Generator) -> Array:
        """The first of each value stays."""
        used, firsts = np.unique(widen(values), return_index=True)
        if used.size == values.size:
            return values
        assert self.rule
        if self.rule.choices:
            pool = rng.permutation(self.rule.options(self.known))
        elif is_float(self.dtype):
            drawn = self.ordinary.sample((4 * values.size + (1 << 14),), self.dtype, rng)
            pool = drawn[rng.permutation(np.unique(widen(drawn), return_index=True)[1])]
        else:
            (low, high), count = self.range or (0, math.inf), 4 * values.size + 64
            lowest, highest = integer_range(self.dtype)
            low = int(max(low if low > -math.inf else min(high - count, 0), lowest))
            span = (
                int(min(high if high < math.inf else low + count, highest, low + 2**62)) - low + 1
            )
            pool = (low + rng.choice(span, min(span, count), replace=False)).astype(self.dtype)
        wide = widen(pool)  # `isin` would hash both, which takes far longer than a search
        is_used = used.take(np.searchsorted(used, wide), mode="clip") == wide
        pool = pool[self.allows(pool) & ~is_used]
        repeats = np.delete(np.arange(values.size), firsts)
        if pool.size < repeats.size:
            raise UsageError(
                f"{self.name} has too few values to hold {values.size:,} distinct ones"
            )
        values = values.copy()
        values.flat[repeats] = pool[: repeats.size]
        return values
