"""Reads `where`, and sorts it into conditions on dimensions and rules for each input's values."""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuops.errors import UsageError, brief
from gpuops.numerics.dtypes import Array, convert, float_info, integer_range, is_float, widen
from gpuops.signatures.formulas import (
    Condition,
    Expression,
    Known,
    comparisons,
    expressions,
    unmarked,
)
from gpuops.signatures.syntax import Signature, SignatureEntry

MAX_DIMENSIONS = 16
_DISTINCT_FLOATS = {
    1: 1 << 4,
    2: 1 << 8,
    4: 1 << 20,
    8: 1 << 20,
}  # that ordinary draws give, by size
_MIRRORED: dict[type, type] = {
    ast.Lt: ast.Gt,
    ast.LtE: ast.GtE,
    ast.Gt: ast.Lt,
    ast.GtE: ast.LtE,
    ast.Eq: ast.Eq,
}


class RangeEnd(NamedTuple):
    formula: Expression
    is_open: bool


@dataclass
class ValueRule:
    """Its formulas name dimensions, and scalars that come earlier in the signature."""

    operand: SignatureEntry
    conditions: list[Condition] = field(default_factory=list)
    lows: list[RangeEnd] = field(default_factory=list)
    highs: list[RangeEnd] = field(default_factory=list)
    choices: list[Expression] = field(default_factory=list)
    is_distinct: bool = False
    is_sorted: bool = False

    @property
    def names(self) -> set[str]:
        named = {name for condition in self.conditions for name in condition.names}
        return named - {self.operand.name}

    def range(self, known: Known) -> tuple[float, float]:
        """Both ends are included, and either may be infinite."""
        lows = [self._inside(bound, known, 1) for bound in self.lows]
        highs = [self._inside(bound, known, -1) for bound in self.highs]
        return max(lows, default=-math.inf), min(highs, default=math.inf)

    def _inside(self, bound: RangeEnd, known: Known, inward: int) -> float:
        end: float = bound.formula(known)
        if is_float(self.operand.dtype):
            return float(self._rounded(end))
        if bound.is_open:
            return math.floor(end) + 1 if inward > 0 else math.ceil(end) - 1
        return math.ceil(end) if inward > 0 else math.floor(end)

    def _rounded(self, number: float) -> float:
        """`eps == 1e-5` means the nearest value of eps's dtype."""
        top = float(float_info(self.operand.dtype).max)
        return float(widen(convert(min(max(float(number), -top), top), self.operand.dtype)))

    def options(self, known: Known) -> Array:
        return convert([choice(known) for choice in self.choices], self.operand.dtype)

    def has_room(self, known: Known) -> bool:
        """Whether a tensor of its size can meet the rule."""
        (low, high), count = self.range(known), math.prod(self.operand.shape(known))
        if is_float(self.operand.dtype):
            has_enough = (
                not self.is_distinct or count <= _DISTINCT_FLOATS[self.operand.dtype.itemsize]
            )
            return not count or (low <= high and has_enough)
        lowest, highest = integer_range(self.operand.dtype)
        values = len(self.choices) or min(high, highest) - max(low, lowest) + 1
        return not count or values >= (count if self.is_distinct else 1)

    def allows(self, values: Array, known: Known) -> Array:
        """Element by element, and so apart from `distinct` and `sorted`."""
        low, high = self.range(known)
        is_floating = is_float(values.dtype)
        wide = widen(values) if is_floating else values.astype(np.longdouble)
        allowed = (wide >= low) & (wide <= high) if self.lows or self.highs else np.True_
        if self.choices:
            allowed = allowed & np.isin(widen(values), widen(self.options(known)))
        if not is_floating:  # a narrow integer would wrap in a formula
            wide = values.astype(np.uint64 if values.dtype == np.uint64 else np.int64)
        with np.errstate(all="ignore"):
            for condition in self.conditions:
                if not _is_a_closed_range(condition, self.operand.name):
                    allowed = allowed & condition({**known, self.operand.name: wide})
        return np.broadcast_to(allowed, values.shape)

    def add(self, condition: Condition) -> None:
        self.conditions.append(condition)
        match _about(condition, self.operand.name):
            case (ast.In, ast.Tuple(options) | ast.List(options) | ast.Set(options)):
                self.choices = list(map(Expression, options))
            case (kind, other) if kind in _MIRRORED:
                bound = RangeEnd(Expression(other), kind in (ast.Lt, ast.Gt))
                self.lows += [bound] * (kind in (ast.Gt, ast.GtE, ast.Eq))
                self.highs += [bound] * (kind in (ast.Lt, ast.LtE, ast.Eq))


class Conditions(NamedTuple):
    dimensions: list[str]  # in the order of their first use
    of_dimensions: list[Condition]
    of_values: dict[str, ValueRule]  # by the input's name


def parse_conditions(where: object, signature: Signature) -> Conditions:
    parts = where if isinstance(where, list | tuple) else [where or ""]
    nodes = [node for part in parts for node in expressions(part, "where")]
    inputs = {operand.name: operand for operand in signature.inputs}
    rules = {name: ValueRule(operand) for name, operand in inputs.items()}
    conditions = []
    for node in (part for whole in nodes for part in comparisons(whole)):
        match node:
            case ast.Call(ast.Name("distinct" | "sorted" as word), arguments):
                name = unmarked(ast.unparse(arguments[0])) if len(arguments) == 1 else ""
                if name not in inputs or not inputs[name].extents:
                    raise UsageError(
                        f"{word} takes the name of one input tensor, as in {word}(ids)"
                    )
                setattr(rules[name], f"is_{word}", True)
            case _:
                conditions.append(Condition(node))
    dimensions = _dimensions(signature, conditions)
    of_dimensions = []
    for condition in conditions:
        condition.require_names([*dimensions, *inputs], f"the condition {brief(condition.text)}")
        if values := [name for name in inputs if name in set(condition.names) - set(dimensions)]:
            _check_rule(condition, [inputs[name] for name in values])
            rules[values[-1]].add(condition)
        else:
            of_dimensions.append(Condition(condition.node, whole=True))
    kept = {n: r for n, r in rules.items() if r.conditions or r.is_distinct or r.is_sorted}
    return Conditions(dimensions, of_dimensions, kept)


def _dimensions(signature: Signature, conditions: list[Condition]) -> list[str]:
    """An integer scalar is one too if it is bound up with another, as H is in `C % H == 0`."""
    found = dict.fromkeys(name for tensor in signature.tensors for name in tensor.dimensions)
    of_inputs = {
        name for operand in signature.inputs for name in (operand.name, *operand.dimensions)
    }
    named = {name for condition in conditions for name in condition.names}
    for name in (name for name in found if name not in of_inputs | named):
        raise UsageError(f"no input has the dimension {name}, so add the scalar {name}: i32")
    found |= dict.fromkeys(_bound_up(signature, conditions, set(found)))
    if len(found) > MAX_DIMENSIONS:
        raise UsageError(f"a signature has at most {MAX_DIMENSIONS} dimensions, not {len(found)}")
    return list(found)


def _bound_up(signature: Signature, conditions: list[Condition], known: set[str]) -> Iterator[str]:
    integers = [x.name for x in signature.inputs if x.extents is None and x.dtype.kind in "iu"]
    for condition in conditions:
        names = set(condition.names)
        bounds_values = not names <= known | set(integers)
        for name in (name for name in integers if name in names):
            kind, _ = _about(condition, name) or (None, None)
            if not bounds_values and names & known and kind in (None, ast.Eq):
                yield name


def _check_rule(condition: Condition, operands: list[SignatureEntry]) -> None:
    *earlier, last = operands
    for other in (other for other in earlier if other.extents is not None):
        if last.extents is None:
            remedy = f"put {last.name} before {other.name} in the signature"
        else:
            remedy = "a tensor is compared only with numbers, dimensions and scalars"
        raise UsageError(
            f"the condition {brief(condition.text)} cannot be met by drawing: {remedy}"
        )
    if any(isinstance(node, ast.BitAnd) for node in ast.walk(condition.node)):
        for operand in (operand for operand in operands if is_float(operand.dtype)):
            raise UsageError(f"& takes integers, and {operand} is none")


def _about(condition: Condition, name: str) -> tuple[type, ast.expr] | None:
    """If it reads `name <= other` or the like, from either side."""
    if not isinstance(node := condition.node, ast.Compare):
        return None
    (kind,), (right,) = map(type, node.ops), node.comparators
    for own, test, other in ((node.left, kind, right), (right, _MIRRORED.get(kind), node.left)):
        names = {unmarked(part.id) for part in ast.walk(other) if isinstance(part, ast.Name)}
        if test and isinstance(own, ast.Name) and unmarked(own.id) == name and name not in names:
            return test, other
    return None


def _is_a_closed_range(condition: Condition, name: str) -> bool:
    """Those are tested against their ends as the dtype holds them."""
    kind, _ = _about(condition, name) or (None, None)
    return kind in (ast.LtE, ast.GtE, ast.Eq, ast.In)
