"""Derives every case of an operator from its declaration. One thing varies at a time."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gpuops.core.elementwise import Elementwise
from gpuops.core.operator import Operator
from gpuops.core.spec import Shape
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import DType
from gpuops.validation.case import Attrs, Case
from gpuops.validation.data import Data, around_kinks, datasets, every_value
from gpuops.validation.layouts import LAYOUTS
from gpuops.validation.shapes import TIERS, Shapes, Tier, element_count, input_shapes

Item = TypeVar("Item")

_SPECIAL_ROW = 3  # short, since one NaN hides all else in a row that gets reduced
_ODD_ROWS, _ALIGNED_TILES, _ODD_TILES = (5, 35), (48, 144), (131, 67)
# An ordinary shape and a long one. On the engine, where differences are cheap, even a broadcast
# input has values on both sides of a kink.
_FOR_GRADIENTS = {True: ((17, 35), (33, 601)), False: ((4, 19), (2, 601))}


def cases_for(operator: Operator, tier: Tier) -> list[Case]:
    quick = [] if tier is TIERS["quick"] else cases_for(operator, TIERS["quick"])
    cases = CaseMaker(operator, tier).cases()
    return list({case.id: case for case in (*quick, *cases)}.values())


def dtype_sets(operator: Operator) -> list[tuple[DType, ...]]:
    return [
        dtypes
        for shared in operator.dtypes
        for dtypes in itertools.product(*(each.dtypes or (shared,) for each in operator.inputs))
    ]


def attribute_sets(operator: Operator, dtype: DType) -> list[Attrs]:
    """The operator's examples; or else the defaults, then each other example of one attribute."""
    if callable(operator.examples) or operator.examples:
        examples = operator.examples(dtype) if callable(operator.examples) else operator.examples
        return [tuple(each.items()) for each in examples]
    base = {}
    for name, attr in operator.attrs.items():
        if attr.required and not attr.samples:
            raise UsageError(
                f"{operator.name}: the suite needs examples= for the required attribute {name!r}"
            )
        if attr.required:
            base[name] = attr.samples[0]
    others = [{name: value} for name, attr in operator.attrs.items() for value in attr.samples[1:]]
    return [tuple((base | change).items()) for change in [{}, *others]]


class CaseMaker:
    """All `Elementwise` operators walk memory with the same code. So each of their dtypes gets
    every path through it, but only a share of the shapes and layouts that probe it."""

    def __init__(self, operator: Operator, tier: Tier) -> None:
        self._operator, self._tier = operator, tier
        self._on_engine = isinstance(operator, Elementwise)
        self._sweep = input_shapes(operator, tier.sweep)
        self._patterns: dict[Shape, list[Shapes]] = {}

    def cases(self) -> Iterator[Case]:
        plains = [
            Case(self._operator, dtypes, self.shapes_like(_ODD_ROWS)[0], data, attrs)
            for dtypes in (dtype_sets(self._operator) if self._sweep else ())
            for data in datasets(self._operator, dtypes)[:1]
            for attrs in attribute_sets(self._operator, self._operator.dtype_for(dtypes))[:1]
        ]
        if not plains:
            return  # which the coverage gate reports
        probes, seen_widths = list(self._probes(plains[0])), set[int]()
        for turn, plain in enumerate(plains):
            attrs = attribute_sets(self._operator, plain.dtype)
            variations = [replace(plain, attrs=each) for each in attrs]
            yield from self._value_cases(variations)
            for width, variation in self._by_width(variations).items():
                is_new = width not in seen_widths or not self._on_engine
                yield from self._path_cases(variation, turn, with_rare_paths=is_new)
                seen_widths.add(width)
            for probe in self._share(probes, turn, len(plains)):
                case = replace(probe, dtypes=plain.dtypes, data=plain.data, attrs=plain.attrs)
                if not case.in_place or _can_hold_the_output(case):
                    yield case
            yield from self._gradient_cases(variations, turn, len(plains))

    def shapes_like(self, base: Shape) -> list[Shapes]:
        """What the operator's shape set makes of a shape, the plainest first."""
        if base not in self._patterns:
            found = input_shapes(self._operator, [base])
            self._patterns[base] = found or [max(self._sweep, key=element_count)]
        return self._patterns[base]

    def shapes_for(self, data: Data, base: Shape) -> Shapes:
        fitting = base if data.size is None else (-(-data.size // _SPECIAL_ROW), _SPECIAL_ROW)
        if self._on_engine and data.size:  # it takes any equal shapes, whatever are declared
            return (fitting,) * len(self._operator.inputs)
        return self.shapes_like(fitting)[0]

    def _share(self, items: Sequence[Item], turn: int, turns: int) -> Sequence[Item]:
        """Deals them out. Each operator, and each round, starts at another dtype."""
        if not self._on_engine:
            return items
        start = zlib.crc32(self._operator.name.encode())
        return [each for i, each in enumerate(items) if (start + i + i // turns) % turns == turn]

    def _by_width(self, variations: Sequence[Case]) -> dict[int, Case]:
        """The first for each size of the widest element, which an attribute may change."""
        found: dict[int, Case] = {}
        for case in variations:
            specs = (*case.specs, *case.op.infer(*case.specs))
            found.setdefault(max(each.dtype.itemsize for each in specs), case)
        return found

    def _value_cases(self, variations: Sequence[Case]) -> Iterator[Case]:
        dtypes, bases = variations[0].dtypes, self._tier.values
        sweep = every_value(self._operator, dtypes) if self._tier.is_full else None
        kinds = [*datasets(self._operator, dtypes), *([sweep] if sweep else [])]
        for data, variation in itertools.product(kinds, variations):
            # To the engine, the length of a row makes no difference.
            for base in bases[-1:] if self._on_engine else bases:
                yield replace(variation, shapes=self.shapes_for(data, base), data=data)

    def _path_cases(self, plain: Case, turn: int, with_rare_paths: bool) -> Iterator[Case]:
        """The engine's paths other than the contiguous one, which the value cases take."""
        patterns = self.shapes_like(_ODD_ROWS)
        # A plan would copy a padded output from a temporary, which keeps the first run's result.
        repeated = "padded" if self._on_engine and self._operator.strided else "contiguous"
        yield replace(plain, layout=repeated, reused_on=self.shapes_like((3, 2, 16))[-1])
        yield replace(plain, layout="sliced", shapes=patterns[(turn + 1) % len(patterns)])
        if self._tier.is_full and self._operator.strided and with_rare_paths:
            for layout in ("contiguous", "padded", "sliced"):
                yield replace(plain, layout=layout, index_bits=64)
            tiled = replace(plain, layout="transposed", laid_out="out")
            for base, index_bits in ((_ALIGNED_TILES, None), (_ODD_TILES, 64)):
                yield replace(tiled, shapes=self.shapes_like(base)[0], index_bits=index_bits)

    def _probes(self, plain: Case) -> Iterator[Case]:
        """Shapes and layouts, less each one that is another with its inputs swapped."""
        seen = set()
        for case in self._shapes_and_layouts(plain):
            if case.id not in seen:
                yield case
            seen.add(swapped(case).id if case.is_swappable else case.id)

    def _shapes_and_layouts(self, plain: Case) -> Iterator[Case]:
        names, layouts = self._operator.input_names, list(LAYOUTS)[1:]
        yield from (replace(plain, shapes=shapes) for shapes in self._sweep)
        for base in self._tier.layouts:
            first, *others = (replace(plain, shapes=each) for each in self.shapes_like(base))
            for layout in layouts:
                for chosen in names if layout == "broadcast" else [None, *names, "out"]:
                    yield replace(first, layout=layout, laid_out=chosen)
            yield from (replace(first, in_place=name) for name in names)
            for case in others if self._tier.is_full else ():
                yield from (replace(case, layout=each) for each in layouts if each != "broadcast")
                yield from (replace(case, in_place=name) for name in names)

    def _gradient_cases(self, variations: Sequence[Case], turn: int, turns: int) -> Iterator[Case]:
        plain, is_full = variations[0], self._tier.is_full
        if not self._operator.gradients:
            return
        base, long = _FOR_GRADIENTS[self._on_engine]
        patterns = [replace(plain, shapes=e) for e in self.shapes_like(base) if element_count(e)]
        if not patterns:
            return
        first, cases = patterns[0], patterns
        if self._on_engine and not is_full and turns > 1:
            # Some dtypes get a sum over broadcast axes, and some get none.
            cases = patterns[:2][:: (-1) ** turn][:1]
        cases = [*cases, *(replace(first, attrs=each.attrs) for each in variations[1:])]
        if is_full or plain.dtype == np.float32 or np.float32 not in self._operator.dtypes:
            cases += self._coarse_cases(first)
        if is_full or not self._on_engine:
            cases += [replace(plain, shapes=each) for each in self.shapes_like((3, 16))[:1]]
            names = [*self._operator.input_names, "dout", "out"] * self._operator.strided
            cases += [replace(first, layout="sliced", laid_out=each) for each in names]
        if is_full:
            cases += [replace(each, layout="reversed") for each in patterns[:2]]
            cases += [replace(plain, shapes=each) for each in self.shapes_like(long)[:2]]
        for case in (each for each in cases if element_count(each.shapes)):
            gradients = self._operator.gradients_for(case.specs, case.op.attrs)
            for name, gradient in zip(self._operator.input_names, gradients, strict=True):
                yield from [replace(case, gradient_of=name)] if gradient else []

    def _coarse_cases(self, plain: Case) -> list[Case]:
        domains = datasets(self._operator, plain.dtypes)[1 : len(self._operator.domains)]
        kinds = filter(None, [*domains, around_kinks(self._operator, plain.dtypes)])
        return [replace(plain, data=data, is_coarse=True) for data in kinds]


def swapped(case: Case) -> Case:
    x, y = case.operator.input_names
    other = {x: y, y: x}
    return replace(
        case,
        shapes=case.shapes[::-1],
        laid_out=case.laid_out and other.get(case.laid_out, case.laid_out),
        in_place=case.in_place and other[case.in_place],
    )


def _can_hold_the_output(case: Case) -> bool:
    specs = dict(zip(case.operator.input_names, case.specs, strict=True))
    return specs[str(case.in_place)] == case.op.infer(*specs.values())[0]
