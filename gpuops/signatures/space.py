"""The sizes that a signature and its conditions allow."""

import ast
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gpuops.core.spec import Shape
from gpuops.errors import UsageError
from gpuops.harness.shapes import Point, Shapes, ShapeSpace
from gpuops.numerics.dtypes import Array, integer_range
from gpuops.signatures.conditions import Conditions
from gpuops.signatures.formulas import Expression, Known
from gpuops.signatures.syntax import Signature, SignatureEntry

_WINDOW = 1100  # candidates on either side of a target: past any tile that a condition hides
_MAX_TRIES = 300  # of one search
_SPREAD = (0, 1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024)
_MAX_LEAST_ELEMENTS = 1 << 26


class Constraint(NamedTuple):
    names: frozenset[str]
    holds: Callable[[Known], Any]
    takes_arrays: bool = True


class SignatureSpace(ShapeSpace):
    """A point of it gives each dimension an extent."""

    name = "signature"

    def __init__(
        self, signature: Signature, conditions: Conditions, max_elements: float = math.inf
    ) -> None:
        super().__init__(len(signature.inputs), max_elements)
        self.signature, self.conditions, self.names = signature, conditions, conditions.dimensions
        self.rarely_empty = any(len(tensor.extents or ()) > 1 for tensor in signature.tensors)
        self._constraints = list(self._all_constraints())
        formulas = [*conditions.of_dimensions, *self._axes()]
        self._constants = {n for formula in formulas for n in formula.constants if 1 < n < 1 << 40}

    def narrowed(self, conditions: Conditions) -> "SignatureSpace":
        return SignatureSpace(self.signature, conditions, self._max_elements)

    def shapes(self, point: Point) -> Shapes:
        return tuple(operand.shape(point) for operand in self.signature.inputs)

    def output_shapes(self, point: Point) -> Shapes:
        return tuple(operand.shape(point) for operand in self.signature.outputs)

    def sizes(self, point: Point) -> list[int]:
        return [math.prod(tensor.shape(point)) for tensor in self.signature.tensors]

    def work(self, point: Point) -> int:
        """As if each element of a tensor met every index of the dimensions that it lacks."""
        tensors = self.signature.tensors
        used = {name for tensor in tensors for name in tensor.dimensions}
        return max(
            math.prod([*tensor.shape(point), *(point[n] for n in used - {*tensor.dimensions})])
            for tensor in tensors
        )

    @cached_property
    def least(self) -> Point:
        if (found := self.nearest(dict.fromkeys(self.names, 1))) is None:
            within = ", within max_elements" * (self._max_elements < math.inf)
            raise UsageError(
                f"no sizes with elements meet the signature and its conditions{within}"
            )
        if sum(self.sizes(found)) > _MAX_LEAST_ELEMENTS:
            limit = f"a case holds at most {_MAX_LEAST_ELEMENTS:,} elements"
            raise UsageError(f"{limit}, and the smallest has {sum(self.sizes(found)):,}")
        return found

    def point_like(self, base: Shape) -> Point:
        """The first tensor's last dimension is the row. Others are small, and unequal."""
        first = max(self.signature.tensors, key=lambda tensor: len(tensor.dimensions))
        *rows, length = (1, *base)
        own = first.dimensions
        small = cycle((3, 2, 4, 7, 6))
        targets = {name: next(small) for name in self.names}
        targets |= {own[0]: math.prod(rows)} if own else {}
        targets |= {own[-1]: length if len(own) > 1 else math.prod(base)} if own else {}
        while (found := self.nearest(targets)) and max(targets.values(), default=1) > 1:
            if self.work(found) <= max(256 * math.prod(base), 4 * self.work(self.least)):
                return found
            targets[max(targets, key=targets.__getitem__)] //= 2
        return self.least

    def _spread(self, base: Shape) -> list[Shapes]:
        return [self.shapes(self.point_like(base))]

    def _huge(self) -> list[Shape]:
        return []

    def point_of(self, shapes: Shapes, hints: Point) -> Point | None:
        """A point with these input shapes."""
        inputs = self.signature.inputs
        if list(map(len, shapes)) != [len(operand.extents or ()) for operand in inputs]:
            return None
        axes = [
            pair
            for operand, shape in zip(inputs, shapes, strict=True)
            for pair in zip(operand.extents or (), shape, strict=True)
        ]
        targets = {name: extent for axis, extent in axes for name in axis.names}
        targets |= {name: extent for axis, extent in axes if (name := axis.bare_name)}
        equal = [Constraint(frozenset(a.names), partial(_equals, a, n)) for a, n in axes]
        targets = {name: hints.get(name, targets.get(name, 1)) for name in self.names}
        return self.nearest(targets, may_be_empty=True, also=equal)

    def with_zero(self, name: str, near: Point) -> Point | None:
        """With no empty tensor if that can be, as when the dimension is a padding."""
        zero = Constraint(frozenset([name]), lambda known: known[name] == 0)
        whole = [Constraint(frozenset(a.names), partial(_reaches, a, 1)) for a in self._axes()]
        solve = partial(self.nearest, {**near, name: 0}, name, may_be_empty=True)
        return solve(also=[zero, *whole]) or solve(also=[zero])

    def holds(self, point: Point, may_be_empty: bool = False) -> bool:
        return all(_met(rule, point) for rule in self._rules(may_be_empty))

    def nearest(
        self,
        targets: Point,
        first: str | None = None,
        *,
        at_most: bool = False,
        may_be_empty: bool = False,
        also: Sequence[Constraint] = (),
    ) -> Point | None:
        """`first` comes as near as it can from above, and the others give way to it."""
        rules = [*self._rules(may_be_empty), *also]
        if all(_met(rule, targets) for rule in rules):
            return {name: targets[name] for name in self.names}
        # Those with a condition of their own come early, so that the rest can follow them.
        narrow = {rule.names[0] for rule in self.conditions.of_dimensions if len(rule.names) == 1}
        order = sorted(self.names, key=lambda name: (name != first, name not in narrow))
        tries = iter(range(_MAX_TRIES))

        def search(known: dict[str, int]) -> Point | None:
            if len(known) == len(order):
                is_met = all(_met(rule, known) for rule in rules)
                return {name: known[name] for name in self.names} if is_met else None
            name = order[len(known)]
            due = [rule for rule in rules if name in rule.names and rule.names <= {name, *known}]
            candidates = self._candidates(name, targets[name], known, name == first)
            if at_most:
                candidates = candidates[candidates <= targets[name]]
            for rule in (rule for rule in due if rule.takes_arrays):
                with np.errstate(all="ignore"):
                    candidates = candidates[_mask(rule, known, name, candidates)]
            picks = self._picks(candidates)
            slow = [rule for rule in due if not rule.takes_arrays]
            for extent in dict.fromkeys([*_first_with_room(slow, known, name, candidates), *picks]):
                if next(tries, None) is None:
                    break
                more = known | {name: extent}
                if all(_met(rule, more) for rule in due) and (found := search(more)):
                    return found
            return None

        return search({})

    def _candidates(self, name: str, target: int, known: Known, from_above: bool) -> Array:
        """The nearest first."""
        special = [1 << power for power in range(41)] + list(self._solutions(name, known))
        for constant in self._constants:
            special += [constant - 1, constant, constant + 1]
            special += [(target // constant + step) * constant for step in (0, 1)]
        window = np.arange(_WINDOW)
        pool = np.sort(np.concatenate([window, target + window, target - window, special]))
        pool = pool[(pool >= 0) & (np.diff(pool, prepend=-1) != 0)]  # `unique` hashes, more slowly
        distance = np.log((pool + 0.5) / (target + 0.5))
        order = np.argsort(np.where(distance < 0, -distance * 2 + 99 * from_above, distance))
        return np.asarray(pool[order])

    def _picks(self, candidates: Array) -> list[int]:
        """The nearest few, the nearest multiple of each constant, and then ever further ones."""
        multiples = [np.flatnonzero(candidates % n == 0)[:1] for n in self._constants]
        places = np.unique(np.concatenate([_SPREAD, *multiples]))
        places = places[places < len(candidates)]
        return [*candidates[places].tolist(), *np.sort(candidates)[:1].tolist()]

    def _solutions(self, name: str, known: Known) -> Iterator[int]:
        """Where it is compared with a formula of dimensions that are settled."""
        for condition in self.conditions.of_dimensions:
            for side in condition.sides if name in condition.names else ():
                if side.names and set(side.names) <= set(known):
                    value = _value(side, known)
                    yield from (value, value + 1) if 0 <= value < 1 << 62 else ()
        yield from known.values()

    def _rules(self, may_be_empty: bool) -> list[Constraint]:
        return self._constraints + (self._at_least(0) if may_be_empty else self._with_elements)

    @cached_property
    def _with_elements(self) -> list[Constraint]:
        return self._at_least(1)

    def _at_least(self, least: int) -> list[Constraint]:
        bare = [Expression(ast.Name(name)) for name in self.names]
        axes = {axis.text: axis for axis in [*self._axes(), *bare]}.values()
        return [Constraint(frozenset(a.names), partial(_reaches, a, least)) for a in axes]

    def _axes(self) -> list[Expression]:
        return [axis for tensor in self.signature.tensors for axis in tensor.extents or ()]

    def _all_constraints(self) -> Iterator[Constraint]:
        for condition in self.conditions.of_dimensions:
            yield Constraint(frozenset(condition.names), condition)
        for operand in self.signature.inputs:
            if operand.name in self.names:
                yield Constraint(frozenset([operand.name]), partial(_fits_its_dtype, operand))
        for tensor in self.signature.tensors if self._max_elements < math.inf else ():
            fits = partial(_has_at_most, tensor, self._max_elements)
            yield Constraint(frozenset(tensor.dimensions), fits)
        for rule in self.conditions.of_values.values():
            if rule.names <= set(self.names):
                yield Constraint(
                    frozenset([*rule.names, *rule.operand.dimensions]), rule.has_room, False
                )


def describe(point: Point) -> str:
    return ", ".join(f"{name} = {extent:,}" for name, extent in point.items())


def _met(rule: Constraint, known: Known) -> bool:
    try:
        return bool(rule.holds(known))
    except ArithmeticError:
        return False


def _mask(rule: Constraint, known: Known, name: str, candidates: Array) -> Array:
    try:
        return np.broadcast_to(rule.holds({**known, name: candidates}), candidates.shape)
    except ArithmeticError:  # a division by zero, or a constant past 64 bits: `_met` decides
        return np.ones(candidates.shape, bool)


def _first_with_room(rules: list[Constraint], known: Known, name: str, pool: Array) -> list[int]:
    """If the nearest leaves indices too few values, some longer extent leaves enough."""

    def has_room(extent: int) -> bool:
        return all(_met(rule, {**known, name: int(extent)}) for rule in rules)

    if not (rules and pool.size) or has_room(pool[0]):
        return []
    longer = np.sort(pool[pool > pool[0]]).tolist()
    return list(longer[bisect_left(longer, True, key=has_room) :][:1])


def _value(formula: Expression, known: Known) -> int:
    try:
        return int(formula(known))
    except ArithmeticError:
        return -1


def _equals(axis: Expression, extent: int, known: Known) -> Any:
    return axis(known) == extent


def _reaches(axis: Expression, least: int, known: Known) -> Any:
    return axis(known) >= least


def _fits_its_dtype(scalar: SignatureEntry, known: Known) -> Any:
    return known[scalar.name] <= min(integer_range(scalar.dtype)[1], 1 << 62)


def _has_at_most(tensor: SignatureEntry, most: float, known: Known) -> Any:
    return math.prod(1.0 * extent for extent in tensor.shape(known)) <= most
