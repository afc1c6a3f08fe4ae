"""The dtypes, attributes and shapes that a declaration allows, and moves between them."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

from gpuops.core.spec import Shape
from gpuops.errors import UsageError
from gpuops.harness.data import Data
from gpuops.harness.shapes import element_count
from gpuops.numerics.dtypes import DType
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.operator import Operator
from gpuops.opdef.templated import Templated
from gpuops.validation.case import Case
from gpuops.validation.data import datasets
from gpuops.validation.tiers import Attrs, Pattern, Tier, patterns_from

_SPECIAL_ROW = 3  # short, since one NaN hides all else in a row that gets reduced


class CaseSpace:
    def __init__(self, operator: Operator, tier: Tier) -> None:
        self._operator, self.sweep = operator, patterns_from(operator, tier.sweep)
        self._patterns: dict[Shape, list[Pattern]] = {}

    def variations(self, base: Shape) -> list[list[Case]]:
        """For each set of dtypes, a case for each set of attributes, on the first data."""
        if not self.sweep:
            return []
        operator, shapes, tied = self._patterns_like(base)[0]
        found = []
        for dtypes in dtype_sets(operator):
            data, dtype = _datasets(operator, dtypes)[0], operator.dtype_for(dtypes)
            sets = attribute_sets(operator, dtype, dict(tied))
            if sets:
                found.append([Case(operator, dtypes, shapes, data, attrs, tied) for attrs in sets])
        return found

    def like(self, case: Case, base: Shape) -> list[Case]:
        """The case on what the operator's shape set makes of a shape, the plainest first."""
        return [refitted(case, pattern=pattern) for pattern in self._patterns_like(base)]

    def holding(self, case: Case, data: Data, base: Shape) -> list[Case]:
        """The same with that data, or on shapes with room for it if it goes through a table."""
        fitting = base if data.size is None else (-(-data.size // _SPECIAL_ROW), _SPECIAL_ROW)
        if isinstance(self._operator, Elementwise):
            # It takes any equal shapes, whatever are declared.
            equal = (fitting,) * len(case.shapes)
            shapes = equal if data.size else self._patterns_like(fitting)[0].shapes
            return [replace(case, data=data, shapes=shapes)]
        return self.like(replace(case, data=data), fitting)

    def _patterns_like(self, base: Shape) -> list[Pattern]:
        if base not in self._patterns:
            largest = max(self.sweep, key=lambda pattern: element_count(pattern.shapes))
            self._patterns[base] = patterns_from(self._operator, [base]) or [largest]
        return self._patterns[base]


def refitted(case: Case, *, pattern: Pattern | None = None, like: Case | None = None) -> Case:
    """The case on another pattern, or with another case's dtypes and kind of data.

    A pattern may have more or fewer inputs. Then the dtypes and the data must follow.
    """
    operator, shapes, tied = pattern or (case.operator, case.shapes, case.tied)
    source = like or case
    dtypes, data = source.dtypes, source.data
    if operator is not source.operator:
        own = dict(zip(source.operator.input_names, dtypes, strict=True))
        dtypes = tuple(
            own.get(declared.name, (*declared.dtypes, source.dtype)[0])
            for declared in operator.inputs
        )
        kinds = _datasets(operator, dtypes)
        data = next((kind for kind in kinds if kind.label == data.label), kinds[0])
    return replace(case, operator=operator, dtypes=dtypes, data=data, shapes=shapes, tied=tied)


_datasets = lru_cache(maxsize=64)(datasets)


def dtype_sets(operator: Operator) -> list[tuple[DType, ...]]:
    """Every combination; or if it is `Templated`, enough for each input to take each dtype."""
    if isinstance(operator, Templated):
        choices = [declared.dtypes or operator.dtypes for declared in operator.inputs]
        turns = range(max(map(len, choices)))
        return [tuple(choice[turn % len(choice)] for choice in choices) for turn in turns]
    return [
        dtypes
        for shared in operator.dtypes
        for dtypes in itertools.product(
            *(declared.dtypes or (shared,) for declared in operator.inputs)
        )
    ]


def attribute_sets(operator: Operator, dtype: DType, tied: Collection[str]) -> list[Attrs]:
    """The operator's examples; or else the defaults, then each other example of one attribute.

    Those that are `tied` come with the shapes.
    """
    if callable(operator.examples) or operator.examples:
        examples = operator.examples(dtype) if callable(operator.examples) else operator.examples
        return [tuple(example.items()) for example in examples]
    base, free = {}, {name: attr for name, attr in operator.attrs.items() if name not in tied}
    for name, attr in free.items():
        if attr.required and not attr.samples:
            raise UsageError(
                f"{operator.name}: the suite needs examples= for the required attribute {name!r}"
            )
        if attr.required:
            base[name] = attr.samples[0]
    others = [{name: value} for name, attr in free.items() for value in attr.samples[1:]]
    return [tuple((base | change).items()) for change in [{}, *others]]
