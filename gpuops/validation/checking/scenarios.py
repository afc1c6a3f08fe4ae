"""Everything that a check tries, the plainest first, so that a bug shows in its simplest form."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpuops.core.spec import Shape
from gpuops.errors import UsageError
from gpuops.numerics.distributions import generator
from gpuops.validation.checking.contract import OFFSETS, Contract
from gpuops.validation.checking.oracle import Oracle
from gpuops.validation.checking.scenario import Scenario
from gpuops.validation.checking.values import ACCUMULATING, ELEMENTWISE, ORDINARY, Kind, tables
from gpuops.validation.shapes import NAMED_SETS, Shapes, element_count

# Around a vector, a warp, common blocks and their multiples, with every remainder by 4 and by 8.
_LENGTHS = (
    *range(1, 10),
    *(edge + step for edge in (16, 32, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)),
    *(100, 262, 384, 768, 1000, 1027, 1536, 2048, 2049, 3072, 4096, 4103, 8192, 8195),
)
_LONG = 65_543
_SWEEPS: dict[str, list[Shape]] = {
    "flat": [(each,) for each in (*sorted(_LENGTHS), _LONG, 0)],
    "rows": [
        *[(1, 1), *((3, each) for each in sorted(_LENGTHS)), (1, 300), (2, _LONG)],
        *[(8, 8), (31, 5), (33, 33), (64, 64), (65, 130), (257, 3), (4099, 1), (0, 4)],
    ],
    "broadcast": [
        *[(), (1,), (3,), (17,), (257,), (1027,), (4, 5), (33, 8), (5, 531), (3, 2, 16)],
        *[(2, 3, 4, 5), (0,), (3, 0)],
    ],
}
# Past what a grid of a few thousand blocks covers without a loop.
_LONGEST = {True: (1 << 20) + 1031, False: (1 << 18) + 1031}
_MODEST, _FOR_VALUES, _FOR_REPEATS = (5, 35), (64, 64), (9, 1000)
_MAX_ROUNDS = 256
_FOR_LAYOUTS = ((3, 7), (4, 64), (3, 1029))
_FOR_ROW_VALUES = ((8, 2), (6, 7), (4, 33), (3, 300), (2, 1025))


def shapes_like(contract: Contract, base: Shape) -> list[Shapes]:
    """What the shape set makes of a shape. Of a list, the case that is nearest in size."""
    count = len(contract.dtypes)
    if isinstance(contract.shapes, str):
        found = NAMED_SETS[contract.shapes](base, count)
    else:
        wanted = math.prod(base) * count
        found = [
            min(contract.shapes, key=lambda e: abs(math.log((element_count(e) or 1e-9) / wanted)))
        ]
    return [each for each in found if _fits(contract, each)]


def modest_shapes(contract: Contract) -> Shapes:
    """For trying out the reference and the launcher."""
    found = shapes_like(contract, _MODEST) or _sweep(contract)
    if not (found := [each for each in found if element_count(each)]):
        raise UsageError("no case has elements and is within max_elements")
    return max(found, key=element_count)


def _fits(contract: Contract, shapes: Shapes) -> bool:
    return max(map(math.prod, shapes)) <= contract.max_elements


def _sweep(contract: Contract) -> list[Shapes]:
    if not isinstance(contract.shapes, str):
        return [each for each in contract.shapes if _fits(contract, each)]
    return [each for base in _SWEEPS[contract.shapes] for each in shapes_like(contract, base)]


class Scenarios:
    def __init__(self, contract: Contract, oracle: Oracle, seed: int) -> None:
        self._contract, self._oracle, self._seed = contract, oracle, seed

    def __iter__(self) -> Iterator[Scenario]:
        contract = self._contract
        yield from (self.draw(shapes, ORDINARY) for shapes in _sweep(contract))
        yield replace(self.draw(self._like([_FOR_REPEATS])[0], ORDINARY), repeats=True)
        yield from self._elementwise_values() if self._oracle.is_elementwise else self._row_values()
        for shapes in self._like(_FOR_LAYOUTS, every=contract.shapes == "broadcast"):
            yield from self._layouts(self.draw(shapes, ORDINARY))
        if contract.shapes == "flat":
            longest = min(_LONGEST[self._oracle.is_elementwise], contract.max_elements)
            yield self.draw(shapes_like(contract, (int(longest),))[0], ORDINARY)

    def draw(self, shapes: Shapes, kind: Kind, number: int = 0) -> Scenario:
        inputs = []
        for position, shape in enumerate(shapes):
            rng = generator(self._seed, repr(shapes), number, position)
            values = kind.draw(self._contract, position, shape, rng)
            if values is None:
                dtype = self._contract.dtypes[position]
                values = self._contract.ordinary(position).sample(shape, dtype, rng)
            inputs.append(values)
        return Scenario(tuple(inputs), kind.words, kind.is_biased)

    def _like(self, bases: Sequence[Shape], every: bool = False) -> list[Shapes]:
        found = [shapes_like(self._contract, base)[: None if every else 1] for base in bases]
        flat = [shapes for each in found for shapes in each if element_count(shapes)]
        return list(dict.fromkeys(flat or [modest_shapes(self._contract)]))

    def _applies(self, kind: Kind) -> bool:
        drawn = partial(kind.draw, self._contract, shape=(1,), rng=generator(0))
        return any(drawn(i) is not None for i in range(len(self._contract.dtypes)))

    def _elementwise_values(self) -> Iterator[Scenario]:
        (shapes,) = self._like([_FOR_VALUES])
        for number, data in enumerate(tables(self._contract)):
            # With a ragged end, so that both the vector and the scalar code meet them.
            (fitting,) = self._like([(-(-int(data.size or 0) // 61), 61)])
            rounds = min(-(-int(data.size or 0) // max(map(math.prod, fitting))), _MAX_ROUNDS)
            streams = partial(generator, self._seed, "table", number)
            drawn = data.draw(streams, [(rounds, *each) for each in fitting])
            for turn in range(rounds):  # several, where listed shapes are small
                scenario = Scenario(tuple(each[turn, ...] for each in drawn), data.label)
                yield scenario
                if "offset" in self._contract.layouts and rounds == 1:
                    yield replace(scenario, layout="offset")
        for number, kind in enumerate(filter(self._applies, ELEMENTWISE), start=1):
            yield self.draw(shapes, kind, number)
        yield from (self.draw(shapes, ORDINARY, -number) for number in range(1, 4))

    def _row_values(self) -> Iterator[Scenario]:
        bases: Sequence[Shape] = _FOR_ROW_VALUES
        if self._contract.shapes == "flat":
            bases = tuple((1, columns) for _, columns in bases)
        for number, kind in enumerate(filter(self._applies, ACCUMULATING), start=1):
            for shapes in self._like([*bases, *[(1, _LONG)] * kind.is_wide]):
                yield self.draw(shapes, kind, number)

    def _layouts(self, plain: Scenario) -> Iterator[Scenario]:
        contract, count = self._contract, len(plain.inputs)
        outputs = len(self._oracle.dtypes) - len(contract.updates)
        for layout in contract.layouts:
            positions = range(count + outputs * (layout in OFFSETS))
            for position in [*positions, None] if len(positions) > 1 else positions:
                is_written = position is None or position in contract.updates
                if not (layout == "broadcast" and contract.updates and is_written):
                    yield replace(plain, layout=layout, laid_out=position)
        if contract.inplace and not contract.updates:
            result = self._oracle.exact(plain.inputs)[0]
            for position, each in enumerate(plain.inputs):
                if (each.shape, each.dtype) == (result.shape, self._oracle.dtypes[0]):
                    yield replace(plain, in_place=position)
