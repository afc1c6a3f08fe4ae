"""The scenarios of a check, in the order in which they run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from gpuops.checker.ignored import with_nan_where_ignored
from gpuops.checker.options import OFFSETS
from gpuops.checker.scenario import Scenario, domains_of, draw
from gpuops.checker.subject import Subject
from gpuops.checker.tables import tables
from gpuops.checker.values import (
    ACCUMULATING,
    AMONG_NEGATIVES,
    ELEMENTWISE,
    FAR_OFFSET,
    INDICES,
    MIXED,
    ORDINARY,
    ValueKind,
)
from gpuops.core.spec import Shape
from gpuops.harness.shapes import LONG, Point, Shapes, element_count
from gpuops.numerics.distributions import generator

# Past what a grid of a few thousand blocks covers without a loop.
LONGEST = {True: (1 << 20) + 1031, False: (1 << 18) + 1031}
FOR_VALUES, _FOR_REPEATS = (64, 64), (9, 1000)
FOR_LAYOUTS = ((3, 7), (4, 64), (3, 1029))
_FOR_ROW_VALUES = ((8, 2), (6, 7), (4, 33), (3, 300), (2, 1025))
_MAX_ROUNDS = 256


class Scenarios:
    def __init__(self, subject: Subject, seed: int) -> None:
        self._subject, self._seed = subject, seed
        self._options, self._reference = subject.options, subject.reference

    def __iter__(self) -> Iterator[Scenario]:
        space, is_elementwise = self._options.space, self._reference.is_elementwise
        yield from (self.draw(shapes, ORDINARY) for shapes in space.sweep())
        yield replace(self._like(_FOR_REPEATS), repeats=True)
        yield from self._elementwise_values() if is_elementwise else self._row_values()
        for shapes in self._or_modest(found for base in FOR_LAYOUTS for found in space.like(base)):
            yield from self._layouts(self.draw(shapes, ORDINARY), self._options.layouts)
        for shapes in space.longest(LONGEST[is_elementwise]):
            yield self.draw(shapes, ORDINARY)

    def draw(
        self, shapes: Shapes, kind: ValueKind, number: int = 0, point: Point | None = None
    ) -> Scenario:
        streams = partial(generator, self._seed, repr(shapes), number)
        return draw(self._options, shapes, point or {}, streams, kind)

    def _like(self, base: Shape, kind: ValueKind = ORDINARY, number: int = 0) -> Scenario:
        space = self._options.space
        shapes = self._or_modest(space.like(base)[:1])[0]
        return self.draw(shapes, kind, number, space.point_like(base))

    def _or_modest(self, cases: Iterable[Shapes]) -> list[Shapes]:
        return list(dict.fromkeys(filter(element_count, cases))) or [self._options.modest_shapes]

    def _applying(self, kinds: Iterable[ValueKind]) -> list[ValueKind]:
        options, sample = self._options, self._reference.sample()
        domains = list(enumerate(domains_of(options, sample.point, list(sample.inputs))))
        return [kind for kind in kinds if any(kind.applies(options, *pair) for pair in domains)]

    def _elementwise_values(self) -> Iterator[Scenario]:
        yield from self._tables(self._like(FOR_VALUES))
        for number, kind in enumerate(self._applying(ELEMENTWISE), start=1):
            yield self._like(FOR_VALUES, kind, number)
        yield from (self._like(FOR_VALUES, ORDINARY, -number) for number in range(1, 4))

    def _tables(self, sample: Scenario, most: int | None = None) -> Iterator[Scenario]:
        """The first `most` of them, with the scalars of that sample."""
        options, tensors = self._options, self._options.tensors
        domains = list(domains_of(options, sample.point, list(sample.inputs)))
        found = tables([domains[i] for i in tensors], self._reference.dtypes)
        for number, table in enumerate(list(found)[:most]):
            # With a ragged end, so that both the vector and the scalar code meet them.
            fitting = self._like((-(-int(table.size or 0) // 61), 61))
            for i in (i for i in options.scalars if options.names[i] not in sample.point):
                fitting = fitting.with_input(i, sample.inputs[i])
            streams = partial(generator, self._seed, "table", number)
            shapes = [fitting.inputs[i].shape for i in tensors]
            for columns in (rounds := table.rounds(streams, shapes, _MAX_ROUNDS)):
                scenario = replace(fitting, values=ValueKind(table.label))
                for position, values in zip(tensors, columns, strict=True):
                    scenario = scenario.with_input(position, values)
                yield scenario
                if "offset" in options.layouts and len(rounds) == 1 and options.strict:
                    yield replace(scenario, layout="offset")

    def _row_values(self) -> Iterator[Scenario]:
        space = self._options.space
        for number, kind in enumerate(self._row_kinds(), start=1):
            bases = [*_FOR_ROW_VALUES, *[(1, LONG)] * kind.is_wide]
            bases = bases[1:4:2] if kind.turn else bases
            for shapes in self._or_modest(s for base in bases for s in space.with_rows(*base)[:1]):
                yield self.draw(shapes, kind, number)
        for number, base in enumerate([(4, 6), (5, 35)]):
            yield from with_nan_where_ignored(self._subject, self._like(base, number=number))

    def _row_kinds(self) -> list[ValueKind]:
        options, usual = self._options, self._applying(ACCUMULATING)
        others = [AMONG_NEGATIVES, *INDICES, *MIXED * (len(options.float_tensors) > 1), FAR_OFFSET]
        later = [turn for kind in usual for turn in kind.turns(options)[1:]]
        return [
            *usual,
            *later,
            *(turn for kind in self._applying(others) for turn in kind.turns(options)),
        ]

    def _layouts(self, plain: Scenario, layouts: Iterable[str]) -> Iterator[Scenario]:
        options, count = self._options, len(plain.inputs)
        outputs = range(count, count + len(self._subject.placed_outputs))
        for layout in layouts:
            positions = [*options.tensors, *outputs] if layout in OFFSETS else options.tensors
            for position in [*positions, None] if len(positions) > 1 else positions:
                is_written = position is None or position in options.updates.values()
                if not (layout == "broadcast" and options.updates and is_written):
                    yield replace(plain, layout=layout, laid_out=position)
        if options.inplace and not options.updates and outputs and layouts is not OFFSETS:
            result = self._reference.exact(plain.inputs)[0]
            for position in options.tensors:
                x = plain.inputs[position]
                if (x.shape, x.dtype) == (result.shape, self._reference.dtypes[0]):
                    yield replace(plain, in_place=position)
