"""Everything that a check tries, the plainest first, so that a bug shows in its simplest form."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from gpuops.checker.options import OFFSETS, CheckOptions
from gpuops.checker.reference import Reference
from gpuops.checker.scenario import Scenario
from gpuops.checker.values import ACCUMULATING, ELEMENTWISE, ORDINARY, ValueKind, tables
from gpuops.core.spec import Shape
from gpuops.harness.shapes import LONG, Shapes, element_count
from gpuops.numerics.distributions import generator

# Past what a grid of a few thousand blocks covers without a loop.
_LONGEST = {True: (1 << 20) + 1031, False: (1 << 18) + 1031}
_FOR_VALUES, _FOR_REPEATS = (64, 64), (9, 1000)
_MAX_ROUNDS = 256
_FOR_LAYOUTS = ((3, 7), (4, 64), (3, 1029))
_FOR_ROW_VALUES = ((8, 2), (6, 7), (4, 33), (3, 300), (2, 1025))


class Scenarios:
    def __init__(self, options: CheckOptions, reference: Reference, seed: int) -> None:
        self._options, self._reference, self._seed = options, reference, seed

    def __iter__(self) -> Iterator[Scenario]:
        space, is_elementwise = self._options.space, self._reference.is_elementwise
        yield from (self.draw(shapes, ORDINARY) for shapes in space.sweep())
        yield replace(self.draw(self._like(_FOR_REPEATS), ORDINARY), repeats=True)
        yield from self._elementwise_values() if is_elementwise else self._row_values()
        for shapes in self._or_modest(found for base in _FOR_LAYOUTS for found in space.like(base)):
            yield from self._layouts(self.draw(shapes, ORDINARY))
        for shapes in space.longest(_LONGEST[is_elementwise]):
            yield self.draw(shapes, ORDINARY)

    def draw(self, shapes: Shapes, kind: ValueKind, number: int = 0) -> Scenario:
        inputs = []
        for position, shape in enumerate(shapes):
            rng = generator(self._seed, repr(shapes), number, position)
            values = kind.draw(self._options, position, shape, rng)
            if values is None:
                dtype = self._options.dtypes[position]
                values = self._options.ordinary(position).sample(shape, dtype, rng)
            inputs.append(values)
        return Scenario(tuple(inputs), kind)

    def _like(self, base: Shape) -> Shapes:
        return self._or_modest(self._options.space.like(base)[:1])[0]

    def _or_modest(self, cases: Iterable[Shapes]) -> list[Shapes]:
        return list(dict.fromkeys(filter(element_count, cases))) or [self._options.modest_shapes]

    def _applies(self, kind: ValueKind) -> bool:
        drawn = partial(kind.draw, self._options, shape=(1,), rng=generator(0))
        return any(drawn(i) is not None for i in range(len(self._options.dtypes)))

    def _elementwise_values(self) -> Iterator[Scenario]:
        shapes = self._like(_FOR_VALUES)
        for number, table in enumerate(tables(self._options)):
            # With a ragged end, so that both the vector and the scalar code meet them.
            fitting = self._like((-(-int(table.size or 0) // 61), 61))
            streams = partial(generator, self._seed, "table", number)
            for inputs in (rounds := table.rounds(streams, fitting, _MAX_ROUNDS)):
                yield (scenario := Scenario(tuple(inputs), ValueKind(table.label)))
                if "offset" in self._options.layouts and len(rounds) == 1:
                    yield replace(scenario, layout="offset")
        for number, kind in enumerate(filter(self._applies, ELEMENTWISE), start=1):
            yield self.draw(shapes, kind, number)
        yield from (self.draw(shapes, ORDINARY, -number) for number in range(1, 4))

    def _row_values(self) -> Iterator[Scenario]:
        space = self._options.space
        for number, kind in enumerate(filter(self._applies, ACCUMULATING), start=1):
            bases = [*_FOR_ROW_VALUES, *[(1, LONG)] * kind.is_wide]
            for shapes in self._or_modest(s for base in bases for s in space.with_rows(*base)[:1]):
                yield self.draw(shapes, kind, number)

    def _layouts(self, plain: Scenario) -> Iterator[Scenario]:
        options, count = self._options, len(plain.inputs)
        outputs = len(self._reference.dtypes) - len(options.updates)
        for layout in options.layouts:
            positions = range(count + outputs * (layout in OFFSETS))
            for position in [*positions, None] if len(positions) > 1 else positions:
                is_written = position is None or position in options.updates
                if not (layout == "broadcast" and options.updates and is_written):
                    yield replace(plain, layout=layout, laid_out=position)
        if options.inplace and not options.updates:
            result = self._reference.exact(plain.inputs)[0]
            for position, x in enumerate(plain.inputs):
                if (x.shape, x.dtype) == (result.shape, self._reference.dtypes[0]):
                    yield replace(plain, in_place=position)
