"""Derives every case of an operator from its declaration. One thing varies at a time."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gpuops.harness.layouts import LAYOUTS
from gpuops.harness.shapes import element_count
from gpuops.numerics.dtypes import is_float, is_float8
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.operator import Operator
from gpuops.opdef.templated import Templated
from gpuops.validation.case import Case
from gpuops.validation.case_space import CaseSpace, refitted
from gpuops.validation.data import around_kinks, datasets, every_value
from gpuops.validation.tiers import TIERS, Pattern, Tier, as_patterns

Item = TypeVar("Item")

_ODD_ROWS, _ALIGNED_TILES, _ODD_TILES = (5, 35), (48, 144), (131, 67)
# An ordinary shape and a long one. On the engine, where differences are cheap, even a broadcast
# input has values on both sides of a kink.
_FOR_GRADIENTS = {True: ((17, 35), (33, 601)), False: ((4, 19), (2, 601))}


def cases_for(operator: Operator, tier: Tier) -> list[Case]:
    quick = [] if tier is TIERS["quick"] else cases_for(operator, TIERS["quick"])
    cases = _CaseMaker(operator, tier).cases()
    return list({case.id: case for case in (*quick, *cases)}.values())


class _CaseMaker:
    """`Elementwise` and `Templated` operators walk memory with the same code in every dtype. So
    each dtype gets every path through it, but only a share of the shapes and layouts that probe it.
    """

    def __init__(self, operator: Operator, tier: Tier) -> None:
        self._operator, self._tier, self._space = operator, tier, CaseSpace(operator, tier)
        self._on_engine = isinstance(operator, Elementwise)
        self._is_templated = isinstance(operator, Templated)
        self._first_edges, self._later_edges, self._large = (
            as_patterns(operator, getattr(operator, name, ()))
            for name in ("edges", "later_edges", "large")
        )
        self._edges = [*self._first_edges, *self._later_edges]

    def cases(self) -> Iterator[Case]:
        """float8 takes no part in the other dtypes' shares, on which their ids depend."""
        usual, from_float8 = list[list[Case]](), list[list[Case]]()
        for plain, *others in self._space.variations(_ODD_ROWS):
            if not self._tier.is_full:  # each pair of dtypes is a compile of its own
                others = [case for case in others if not _pairs_float8_with_a_narrow_type(case)]
            if any(map(is_float8, plain.dtypes)):
                from_float8.append([plain, *others])
                continue
            usual.append([plain, *(case for case in others if not _gives_float8(case))])
            if to_float8 := list(filter(_gives_float8, others)):
                yield from self._value_cases(to_float8, 0)
                yield from self._path_cases(to_float8[0], 0, with_rare_paths=False)
        yield from self._shared_among(usual)
        yield from self._shared_among(from_float8)

    def _shared_among(self, by_dtype: Sequence[Sequence[Case]]) -> Iterator[Case]:
        if not by_dtype:
            return  # which the coverage gate reports
        probes, seen_widths = list(self._probes(by_dtype[0][0])), set[int]()
        for turn, variations in enumerate(by_dtype):
            plain, share = variations[0], _Share(self._operator, turn, len(by_dtype))
            yield from self._value_cases(variations, turn)
            for width, variation in _by_width(variations).items():
                is_new = width not in seen_widths or not self._on_engine
                yield from self._path_cases(variation, turn, with_rare_paths=is_new)
                seen_widths.add(width)
            yield from self._edge_cases(plain)
            for probe in share.of(probes) if self._tier.shares_out else probes:
                case = refitted(replace(probe, attrs=plain.attrs), like=plain)
                if not case.in_place or _can_hold_the_output(case):
                    yield case
        # Only these have gradients, so only these get a share of those cases.
        floats = [cases for cases in by_dtype if any(map(is_float, cases[0].dtypes))]
        for turn, variations in enumerate(floats if self._operator.gradients else ()):
            yield from self._gradient_cases(variations, _Share(self._operator, turn, len(floats)))

    def _value_cases(self, variations: Sequence[Case], turn: int) -> Iterator[Case]:
        plain, bases = variations[0], self._tier.values
        sweep = every_value(plain.operator, plain.dtypes) if self._tier.is_full else None
        kinds = [*datasets(plain.operator, plain.dtypes), *([sweep] if sweep else [])]
        # To the engine, the length of a row makes no difference.
        for (number, data), base in itertools.product(
            enumerate(kinds), bases[-1:] if self._on_engine else bases
        ):
            yield from (self._space.holding(variation, data, base)[0] for variation in variations)
            # Other shapes take other paths, which must cope with these values too.
            if self._is_templated and (others := self._space.holding(plain, data, base)[1:]):
                yield others[(turn + number) % len(others)]

    def _path_cases(self, plain: Case, turn: int, with_rare_paths: bool) -> Iterator[Case]:
        """The engine's paths other than the contiguous one, which the value cases take."""
        shaped = self._space.like(plain, _ODD_ROWS)
        # A plan would copy a padded output from a temporary, which keeps the first run's result.
        repeated = "padded" if self._on_engine and self._operator.strided else "contiguous"
        yield replace(plain, layout=repeated, followed_by=self._space.like(plain, (3, 2, 16))[-1])
        yield replace(shaped[(turn + 1) % len(shaped)], layout="sliced")
        if self._tier.is_full and self._operator.strided and with_rare_paths:
            for layout in ("contiguous", "padded", "sliced"):
                yield replace(plain, layout=layout, index_bits=64)
            tiled = replace(plain, layout="transposed", laid_out="out")
            for base, index_bits in ((_ALIGNED_TILES, None), (_ODD_TILES, 64)):
                yield replace(self._space.like(tiled, base)[0], index_bits=index_bits)

    def _edge_cases(self, plain: Case) -> Iterator[Case]:
        edges = [refitted(plain, pattern=pattern) for pattern in self._edges]
        yield from edges
        if self._tier.is_full:
            yield from (refitted(plain, pattern=pattern) for pattern in self._large)
            for edge in edges:
                yield replace(edge, index_bits=64)
                yield replace(edge, layout="sliced")
                yield from (
                    replace(edge, data=data) for data in datasets(edge.operator, edge.dtypes)
                )

    def _probes(self, plain: Case) -> Iterator[Case]:
        """Shapes and layouts, less each one that is another with its inputs swapped."""
        seen = set()
        for case in self._shapes_and_layouts(plain):
            if case.id not in seen:
                yield case
            seen.add(swapped(case).id if case.is_swappable else case.id)

    def _shapes_and_layouts(self, plain: Case) -> Iterator[Case]:
        layouts = list(LAYOUTS)[1:]
        yield from (refitted(plain, pattern=pattern) for pattern in self._space.sweep)
        yield from _with_strided_outputs(plain, self._first_edges)
        for base in self._tier.layouts:
            first, *others = self._space.like(plain, base)
            names = first.operator.input_names
            for layout in layouts:
                for chosen in names if layout == "broadcast" else [None, *names, "out"]:
                    yield replace(first, layout=layout, laid_out=chosen)
            yield from (replace(first, in_place=name) for name in names)
            for case in others if self._tier.is_full else ():
                yield from (
                    replace(case, layout=layout) for layout in layouts if layout != "broadcast"
                )
                yield from (replace(case, in_place=name) for name in case.operator.input_names)
        yield from _with_strided_outputs(plain, self._later_edges)

    def _gradient_cases(self, variations: Sequence[Case], share: "_Share") -> Iterator[Case]:
        for case in self._for_gradients(variations, share):
            if element_count(spec.shape or () for spec in case.output_specs):
                gradients = case.operator.gradients_for(case.specs, case.op.attrs)
                rows = zip(case.operator.input_names, case.shapes, gradients, strict=True)
                for name, shape, gradient in rows:
                    yield from [replace(case, gradient_of=name)] if gradient and all(shape) else []

    def _for_gradients(self, variations: Sequence[Case], share: "_Share") -> Iterator[Case]:
        plain, is_full = variations[0], self._tier.is_full
        base, long = _FOR_GRADIENTS[self._on_engine]
        shaped = [case for case in self._space.like(plain, base) if element_count(case.shapes)]
        if not shaped:
            return
        first = shaped[0]
        if is_full or share.turns == 1:
            yield from shaped
        elif self._on_engine:  # some dtypes get a sum over broadcast axes, and some get none
            yield shaped[:2][:: (-1) ** share.turn][0]
        else:
            yield from (first, *share.of(shaped[1:]))
        yield from (replace(first, attrs=variation.attrs) for variation in variations[1:])
        if is_full or plain.dtype == np.float32 or np.float32 not in self._operator.dtypes:
            yield from _coarse_cases(first)
        if is_full or not self._on_engine:
            names = [*first.operator.input_names, "dout", "out"] * self._operator.strided
            sliced = [replace(first, layout="sliced", laid_out=name) for name in names]
            others = [self._space.like(plain, (3, 16))[0], *sliced]
            yield from others if is_full else share.of(others)
        if is_full:
            yield from (replace(shaped_case, layout="reversed") for shaped_case in shaped[:2])
            yield from self._space.like(plain, long)[:2]
            yield from (refitted(plain, pattern=edge) for edge in share.of(self._edges))


class _Share:
    """One dtype's part of the cases. Each operator, and each round, starts at another."""

    def __init__(self, operator: Operator, turn: int, turns: int) -> None:
        self.turn, self.turns, self._start = turn, turns, zlib.crc32(operator.name.encode())
        self._takes_all = not isinstance(operator, Elementwise | Templated)

    def of(self, items: Sequence[Item]) -> list[Item]:
        return [
            item
            for i, item in enumerate(items)
            if self._takes_all or (self._start + i + i // self.turns) % self.turns == self.turn
        ]


def _with_strided_outputs(plain: Case, edges: Sequence[Pattern]) -> Iterator[Case]:
    """The inputs choose an edge's path, and each path has its own way to write."""
    for pattern, layout in itertools.product(edges, ("sliced", "transposed")):
        yield replace(refitted(plain, pattern=pattern), layout=layout, laid_out="out")


def _gives_float8(case: Case) -> bool:
    """Because an attribute names it."""
    return any(isinstance(value, np.dtype) and is_float8(value) for _, value in case.attrs)


def _pairs_float8_with_a_narrow_type(case: Case) -> bool:
    """Every such conversion passes through float32."""
    named = [value for _, value in case.attrs if isinstance(value, np.dtype)]
    pair = [case.dtype, *named]
    is_wide = any(is_float(dtype) and dtype.itemsize >= 4 for dtype in pair)
    return bool(named) and any(map(is_float8, pair)) and not is_wide


def _by_width(variations: Sequence[Case]) -> dict[int, Case]:
    """The first for each size of the widest element, which an attribute may change."""
    found: dict[int, Case] = {}
    for case in variations:
        specs = (*case.specs, *case.output_specs)
        found.setdefault(max(spec.dtype.itemsize for spec in specs), case)
    return found


def _coarse_cases(plain: Case) -> list[Case]:
    operator = plain.operator
    domains = datasets(operator, plain.dtypes)[1 : len(operator.domains)]
    kinds = filter(None, [*domains, around_kinks(operator, plain.dtypes)])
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
    position = case.operator.input_names.index(str(case.in_place))
    return case.specs[position] == case.output_specs[0]
