"""The sizes at which a signature's kernel is tried."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from gpuops.checker.cost import reach
from gpuops.checker.scenario import Scenario
from gpuops.checker.scenarios import LONGEST
from gpuops.checker.subject import Subject
from gpuops.harness.shapes import LENGTHS, LONG, Point
from gpuops.numerics.distributions import generator

_SHORT = 130
_SMALL = (2, 3, 5, 4, 7, 6)
_PAST_THE_EDGES = (1027, 4103, LONG)  # which every dimension should reach
_WORTH_MORE = {257: 1.5, 1027: 1.5, 4103: 2.5}  # how far past its reach a dimension goes for these
_MAX_THRESHOLDS = 8
_TOGETHER = (
    *((n,) for n in (2, 4, 8, 16, 32, 33, 64, 128)),
    *[(17, 35, 67), (8, 16, 32), (70, 131, 37), (257, 3, 40), (1, 1, 300), (65, 130, 9)],
)
# Of the products in a case, as `SignatureSpace.work` counts them.
_LITTLE_WORK, _SOME_WORK, _MOST_WORK = 1 << 17, 1 << 19, 1 << 24
_FEW_ELEMENTS, _MAX_ELEMENTS = 1 << 19, 9 << 20


class Sweep:
    """Each dimension goes through its lengths while the others stay small, and then all vary."""

    def __init__(self, subject: Subject, draw: Callable[[Point], Scenario]) -> None:
        assert subject.options.sized
        self._subject, self._draw, self._space = subject, draw, subject.options.sized
        self._least_work = self._space.work(self._space.least)
        self.reach = cache(self._reach)
        self.unreached: dict[str, list[Point]] = {}  # too costly to run whole
        self.longest: dict[str, int] = {}  # that did run
        self.past_caps: list[Point] = []

    def short(self) -> Iterator[Point]:
        space = self._space
        points = [space.least]
        for turn, length in enumerate(n for n in LENGTHS if n <= _SHORT):
            points += filter(None, (self._around(name, length, turn) for name in space.names))
        for name in space.names:  # a few tiles, however large the conditions make one
            points += filter(None, (self._around(name, k * space.least[name], k) for k in (2, 3)))
        yield from _once([*points, *self.together()])

    def long(self) -> Iterator[Point]:
        """The kernels that the short sizes launched add thresholds of their own."""
        space, usual = self._space, [n for n in LENGTHS if n > _SHORT]
        known = {n + step for n in LENGTHS for step in (-1, 1) if n.bit_count() == 1}
        own = [n for n in self._subject.kernels.thresholds if n not in known and n.bit_count() > 1]
        own = [n + step for n in own[:_MAX_THRESHOLDS] for step in (-1, 0, 1)]
        own += [n + 1 for n in self._subject.kernels.thresholds if n > 8195 and n.bit_count() == 1][
            :2
        ]
        longest = [LONGEST[self._subject.reference.is_elementwise]] * (len(space.names) == 1)
        for name in space.names:
            most = self.reach(name)
            # The lengths between the edges are many, so each must be cheap.
            lengths = [n for n in usual + own if n <= most / 32 or n <= min(most / 4, 513)]
            lengths = [point[name] for point in self.cheaply_along(name, lengths)]
            lengths += [n for n in (*_PAST_THE_EDGES, *longest) if n <= most]
            lengths += [n for n, spare in _WORTH_MORE.items() if n <= spare * most]
            points = [
                point for point in self.along(name, sorted(set(lengths))) if self._fits(point)
            ]
            self.longest[name] = max((point[name] for point in points), default=space.least[name])
            wanted = self.along(name, [n for n in _PAST_THE_EDGES if n > self.longest[name]])
            self.unreached[name] = [p for p in wanted if p[name] > max(self.longest[name], _SHORT)]
            yield from points

    def describe_unreached(self) -> str:
        ends = [f"{name} = {self.longest[name]:,}" for name, far in self.unreached.items() if far]
        return f"No value was compared past {' or '.join(ends)}: it takes too long." * bool(ends)

    def empty(self) -> Iterator[Point]:
        modest = self._subject.options.modest_point
        return _once(filter(None, (self._space.with_zero(name, modest) for name in modest)))

    def together(self) -> Iterator[Point]:
        names, least = self._space.names, self._space.least
        for lengths in _TOGETHER:
            for turn in range(min(len(lengths), len(names))):
                work = _SOME_WORK if not turn else _LITTLE_WORK
                yield self.within(
                    dict(zip(names, _rotated(lengths, turn, len(names)), strict=True)), work
                )
        for turn in range(2):
            factors = _rotated((2, 3, 2), turn, len(names))
            yield self.within(
                {n: least[n] * k for n, k in zip(names, factors, strict=True)}, _SOME_WORK
            )
        rng = generator(0, "sizes")
        for _ in range(6 * len(names) - 6):
            large = rng.permutation(len(names)) < rng.integers(2, 4)
            drawn = [int(2 ** rng.uniform(0, 8.3 if is_large else 2.5)) for is_large in large]
            yield self.within(dict(zip(names, drawn, strict=True)), _LITTLE_WORK)

    def tiny(self, turn: int) -> Point:
        names = self._space.names
        return self.within(
            dict(zip(names, _rotated((4, 2, 3), turn, len(names)), strict=True)), 1 << 12
        )

    def within(self, targets: Point, work: int) -> Point:
        """With the longest halved until it is no more work than that, or than a few tiles are."""
        space, targets = self._space, dict(targets)
        while (point := space.nearest(targets)) and max(targets.values(), default=1) > 1:
            if space.work(point) <= max(work, min(18 * self._least_work, _MOST_WORK)):
                return point
            name = max(
                targets, key=lambda name: targets[name] / space.least[name] * (targets[name] > 1)
            )
            targets[name] = targets[name] // 2 | (targets[name] > 3) & targets[name]
        return space.least

    def cheaply_along(self, name: str, lengths: Iterable[int]) -> Iterator[Point]:
        """Conditions may keep the other dimensions large."""
        return (point for point in self.along(name, lengths) if self._fits(point, _FEW_ELEMENTS))

    def along(self, name: str, lengths: Iterable[int]) -> Iterator[Point]:
        """The longer it is, the smaller the others are."""
        return _once(filter(None, (self._beside(name, length) for length in lengths)))

    def affordable(self, name: str, length: int, share: float) -> int:
        """That length, or the most that takes such a share of a case's budget."""
        return int(min(length, max(self.reach(name) * share, 37)))

    def _beside(self, name: str, length: int) -> Point | None:
        few = self._nearest(name, length, (2, 3, 2, 1))
        return (
            few
            if few and self._space.work(few) <= _LITTLE_WORK * 4
            else self._nearest(name, length, (1,))
        )

    def _around(self, name: str, length: int, turn: int) -> Point | None:
        for others, work in (
            (_rotated(_SMALL, turn, 6), _LITTLE_WORK),
            ((2, 1), _SOME_WORK),
            ((1,), _MOST_WORK),
        ):
            point = self._nearest(name, length, others)
            if point and self._space.work(point) <= max(work, 4 * self._least_work):
                return point
        return None

    def _nearest(self, name: str, length: int, others: Sequence[int]) -> Point | None:
        names = [other for other in self._space.names if other != name]
        targets = dict(zip(names, _rotated(others, 0, len(names)), strict=True))
        return self._space.nearest(targets | {name: length}, name)

    def _fits(self, point: Point, most: int = _MAX_ELEMENTS) -> bool:
        least = sum(self._space.sizes(self._space.least))
        return sum(self._space.sizes(point)) <= max(most, 16 * least)

    def _reach(self, name: str) -> float:
        """The length at which one case takes all that it may."""
        start = max(64, self._space.least[name])
        points = [p for p in self.along(name, [start << 2 * k for k in range(4)]) if self._fits(p)]
        return reach(self._subject, name, map(self._draw, points)) if len(points) > 1 else math.inf


def _rotated(values: Sequence[int], turn: int, count: int) -> list[int]:
    return [values[(turn + position) % len(values)] for position in range(count)]


def _once(points: Iterable[Point]) -> Iterator[Point]:
    return iter({tuple(point.items()): point for point in points}.values())
