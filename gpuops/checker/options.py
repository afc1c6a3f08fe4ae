"""What the caller of a check asks for and promises, checked once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuops.checker.value_classes import CLASSES
from gpuops.core.spec import as_shape
from gpuops.errors import UsageError, suggestion
from gpuops.harness.shapes import NAMED_SPACES, ListedShapes, Shapes, ShapeSpace, element_count
from gpuops.numerics.arguments import require_flags
from gpuops.numerics.distributions import Distribution, Generator, normal, uniform
from gpuops.numerics.dtypes import (
    Array,
    DType,
    as_dtype,
    bits,
    compute_dtype,
    is_float,
    poison_bits,
    widen,
)
from gpuops.numerics.tolerance import Tolerance

DEFAULT_ULP = 4
MAX_INPUTS, MAX_CASE_ELEMENTS = 16, 1 << 26

SHAPE_SETS = ("flat", "rows", "broadcast")
OFFSETS = ("offset", "offset8")
STRIDED = ("padded", "sliced", "transposed", "reversed", "broadcast")
_LAYOUT_WORDS = {
    **{"aligned": (), "contiguous": (), "offset": OFFSETS, "strided": OFFSETS + STRIDED},
    **{layout: (layout,) for layout in STRIDED},
}

InputDomain = Distribution | tuple[float, float] | None


@dataclass(frozen=True)
class CheckOptions:
    dtypes: tuple[DType, ...]
    space: ShapeSpace
    outputs: tuple[DType, ...] | None
    layouts: tuple[str, ...]
    inplace: bool
    updates: tuple[int, ...]
    output_init: float | None
    deterministic: bool
    domains: tuple[InputDomain, ...]
    tolerance: Tolerance
    has_default_tolerance: bool
    waived: frozenset[str]
    ftz: bool | None  # None until the kernels' own options are known

    @property
    def names(self) -> list[str]:
        count = len(self.dtypes)
        return list("xyz"[:count]) if count <= 3 else [f"in{i}" for i in range(count)]

    @property
    def modest_shapes(self) -> Shapes:
        """For trying out the reference and the launcher."""
        cases = self.space.like((5, 35)) or self.space.sweep()
        if not (found := list(filter(element_count, cases))):
            raise UsageError("no case has elements and is within max_elements")
        return max(found, key=element_count)

    def flushes(self, dtype: DType) -> bool:
        """Flush-to-zero reaches only what has float32's range."""
        by_flag = bool(self.ftz) and compute_dtype(dtype) == np.float32 and dtype != np.float16
        return is_float(dtype) and (by_flag or "subnormals" in self.waived)

    def ordinary(self, position: int) -> Distribution:
        domain = self.domains[position]
        if isinstance(domain, Distribution):
            return domain
        is_floating = is_float(self.dtypes[position])
        if domain is None:
            return normal() if is_floating else uniform(-100, 100)
        low, high = domain  # either may be infinite
        if low == -math.inf:
            low = min(high, 0) - (4 if is_floating else 100)
        return uniform(low, high if high < math.inf else max(low, 0) + (4 if is_floating else 100))

    def allows(self, position: int, values: Array) -> Array:
        """Which of the values the kernel must handle. A distribution's own values all count."""
        waived = self.waived | ({"subnormals"} if self.flushes(values.dtype) else set())
        allowed = np.ones(values.shape, bool)
        for name in waived:
            allowed &= ~CLASSES[name](values)
        if isinstance(domain := self.domains[position], tuple):
            wide = widen(values) if is_float(values.dtype) else values.astype(np.longdouble)
            allowed &= (wide >= domain[0]) & (wide <= domain[1])
        if is_float(values.dtype):  # copied to an output, it would look unwritten
            allowed &= bits(values) << 1 != bits(values).dtype.type(poison_bits(values.dtype)) << 1
        return allowed

    def admit(self, position: int, values: Array, rng: Generator) -> Array:
        """The values, with ordinary ones in place of those that are not allowed."""
        if (allowed := self.allows(position, values)).all():
            return values
        spare = self.ordinary(position).sample((max(values.size, 64),), values.dtype, rng)
        if not (spare := spare[self.allows(position, spare)]).size:
            raise UsageError(f"every value in the domain of {self.names[position]} is waived")
        return np.where(allowed, values, np.resize(spare, values.shape))


def read_options(
    *,
    dtypes: object,
    shapes: object,
    output: object,
    layouts: object,
    inplace: bool,
    updates: object,
    output_init: object,
    deterministic: bool,
    max_elements: object,
    domain: object,
    waive: object,
    mismatches: float,
    ftz: bool | None,
    **limits: float | None,
) -> CheckOptions:
    _require(isinstance(dtypes, list | tuple), "dtypes is a list, with one for each input", dtypes)
    inputs = tuple(map(as_dtype, _as_list(dtypes)))
    _require(0 < len(inputs) <= MAX_INPUTS, f"dtypes names 1 to {MAX_INPUTS} inputs", dtypes)
    positions = _as_list(updates)
    _require(
        all(_is_count(i) and i < len(inputs) for i in positions)
        and len(set(positions)) == len(positions),
        f"updates lists positions of inputs, from 0 to {len(inputs) - 1}",
        updates,
    )
    _require(isinstance(output_init, Real | None), "output_init is a number", output_init)
    _require(
        max_elements is None or (_is_count(max_elements) and max_elements),
        "max_elements is a whole number above 0",
        max_elements,
    )
    require_flags(inplace=inplace, deterministic=deterministic, ftz=ftz)
    if inplace and output_init is not None:
        raise UsageError("an output that starts as output_init cannot be an input: drop inplace")

    given = {name: value for name, value in limits.items() if value is not None}
    chosen: dict[str, Any] = given or {"ulp": DEFAULT_ULP, "reason": "the default"}
    options = CheckOptions(
        dtypes=inputs,
        space=_read_shapes(shapes, len(inputs), max_elements or math.inf),
        outputs=None if output is None else tuple(map(as_dtype, _as_list(output))),
        layouts=tuple(
            dict.fromkeys(
                layout
                for word in _words("layout", layouts, _LAYOUT_WORDS)
                for layout in _LAYOUT_WORDS[word]
            )
        ),
        inplace=bool(inplace),
        updates=tuple(positions),
        output_init=output_init,  # type: ignore[arg-type]
        deterministic=bool(deterministic),
        domains=_read_domains(domain, len(inputs)),
        tolerance=Tolerance(mismatches=mismatches, **chosen),
        has_default_tolerance=not given,
        waived=frozenset(_words("class to waive", waive, CLASSES)),
        ftz=ftz,
    )
    for position, dtype in enumerate(inputs):  # refuses a domain that holds nothing
        options.ordinary(position).sample((1,), dtype)
    return options


def _require(condition: object, rule: str, value: object) -> None:
    if not condition:
        raise UsageError(f"{rule}, not {value!r}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _words(what: str, given: object, known: Iterable[str]) -> list[str]:
    words = [str(word).lower().replace("-", "_").replace(" ", "_") for word in _as_list(given)]
    for word in words:
        if word not in known:
            raise UsageError(f"unknown {what} {word!r}; {suggestion(word, known)}")
    return words


def _read_shapes(given: object, count: int, max_elements: Any) -> ShapeSpace:
    if isinstance(given, str):
        return NAMED_SPACES[_words("shape set", given, SHAPE_SETS)[0]](count, max_elements)
    rule = (
        f"shapes is one of {', '.join(SHAPE_SETS)}, or a list of cases with {count} shape(s) each"
    )
    _require(isinstance(given, list | tuple) and given, rule, given)
    cases = []
    for case in _as_list(given):
        is_case = isinstance(case, Sequence) and all(isinstance(shape, Sequence) for shape in case)
        _require(is_case and len(case) == count, rule, case)
        cases.append(tuple(map(as_shape, case)))
        size_rule = f"a case holds at most {MAX_CASE_ELEMENTS:,} elements"
        _require(element_count(cases[-1]) <= MAX_CASE_ELEMENTS, size_rule, case)
    return ListedShapes(cases, max_elements)


def _read_domains(given: object, count: int) -> tuple[InputDomain, ...]:
    def is_range(value: object) -> bool:
        pair = _as_list(value)
        return len(pair) == 2 and all(isinstance(end, Real) for end in pair)

    is_one = given is None or isinstance(given, Distribution) or is_range(given)
    domains = [given] * count if is_one else _as_list(given)
    rule = "a domain is (low, high), a distribution or None, or a list with one for each input"
    _require(len(domains) == count, rule, given)
    for domain in domains:
        is_ordered = is_range(domain) and domain[0] <= domain[1]  # type: ignore[index]
        _require(domain is None or isinstance(domain, Distribution) or is_ordered, rule, domain)
    return tuple(tuple(domain) if is_range(domain) else domain for domain in domains)  # type: ignore[arg-type,misc]
