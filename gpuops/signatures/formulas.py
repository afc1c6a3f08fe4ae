"""Arithmetic on names, such as `cdiv(N, 16)`. It is parsed with `ast`, and never run as Python."""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from gpuops.errors import UsageError, brief, suggestion

Known = Mapping[str, Any]  # numbers, or NumPy arrays of them
_Evaluate = Callable[[Known], Any]

MAX_CHARACTERS, MAX_DEPTH = 4000, 32
# A kernel's parameter may be called `in` or `lambda`.
_KEYWORDS = "|".join(sorted(set(keyword.kwlist) - {"and", "or", "not", "in"}))
_KEYWORD_AS_NAME = re.compile(rf"\b(?:{_KEYWORDS})\b|(?<![\w)\s])\s*\bin\b|^\s*in\b")
_MARK = "__keyword"


def _extreme(of_numbers: Callable[..., Any], of_arrays: np.ufunc) -> Callable[..., Any]:
    return lambda a, b: of_arrays(a, b) if np.ndim(a) or np.ndim(b) else of_numbers(a, b)


_WHOLE: dict[object, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.BitAnd: operator.and_},
    "cdiv": lambda a, b: -(-a // b),
    "min": _extreme(min, np.minimum),
    "max": _extreme(max, np.maximum),
}
_REAL: dict[object, Callable[..., Any]] = {ast.Div: operator.truediv, "sqrt": np.sqrt}
_COMPARISONS = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt},
    **{ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}


class Expression:
    """Call it with the value of each of its `names`. One that is `whole` takes no fractions."""

    def __init__(self, node: ast.expr, whole: bool = False) -> None:
        self.node, self.text = node, unmarked(ast.unparse(node))
        self._is_whole, self._names = whole, dict[str, None]()
        self.constants: set[int] = set()
        self._evaluate = self._compile(node)
        self.names = tuple(self._names)

    def __call__(self, known: Known) -> Any:
        return self._evaluate(known)

    def __str__(self) -> str:
        return self.text

    @property
    def bare_name(self) -> str | None:
        return self.text if isinstance(self.node, ast.Name) else None

    def require_names(self, known: Iterable[str], place: str) -> None:
        for name in (name for name in self.names if name not in known):
            raise UsageError(f"{place} has the unknown name {name!r}; {suggestion(name, known)}")

    def _compile(self, node: ast.expr) -> _Evaluate:
        operations = _WHOLE if self._is_whole else _WHOLE | _REAL
        match node:
            case ast.Name(id=marked):
                self._names[name := unmarked(marked)] = None
                return operator.itemgetter(name)
            case ast.Constant(value=int(number)) if abs(number) < 1 << 64:
                return self._constant(number)
            case ast.Constant(value=float(number)) if not self._is_whole:
                return lambda _: number
            case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(power))) if (
                base.bit_length() * power <= 128 and base**power <= 1 << 64
            ):
                return self._constant(base**power)
            case ast.UnaryOp(ast.USub(), operand):
                return self._apply(operator.neg, operand)
            case ast.BinOp(left, kind, right) if type(kind) in operations:
                return self._apply(operations[type(kind)], left, right)
            case ast.Call(ast.Name(name), arguments, []) if name in operations:
                if len(arguments) == (1 if name == "sqrt" else 2):
                    return self._apply(operations[name], *arguments)
        rule = "whole numbers, names, + - * // % &" + " /, sqrt" * (not self._is_whole)
        rule = rule if self._is_whole else rule.removeprefix("whole ")
        part = brief(unmarked(ast.unparse(node)))
        raise UsageError(f"{part} is not allowed in a formula, which has {rule}, cdiv, min and max")

    def _constant(self, number: int) -> _Evaluate:
        self.constants.add(number)
        return lambda _: number

    def _apply(self, function: Callable[..., Any], *operands: ast.expr) -> _Evaluate:
        parts = list(map(self._compile, operands))
        return lambda known: function(*(part(known) for part in parts))


class Condition(Expression):
    """Comparisons of formulas, joined by `and` and `or`."""

    @cached_property
    def sides(self) -> list[Expression]:
        """Of a plain comparison."""
        if not isinstance(node := self.node, ast.Compare) or type(node.ops[0]) not in _COMPARISONS:
            return []
        return list(map(Expression, [node.left, *node.comparators]))

    def _compile(self, node: ast.expr) -> _Evaluate:
        return self._test(node) if node is self.node else super()._compile(node)

    def _test(self, node: ast.expr) -> _Evaluate:
        match node:
            case ast.BoolOp(kind, values):
                join = operator.and_ if isinstance(kind, ast.And) else operator.or_
                parts = list(map(self._test, values))
                return lambda known: reduce(join, (part(known) for part in parts))
            case ast.Compare(_, [_, _, *_]):
                return self._test(ast.BoolOp(ast.And(), list(comparisons(node))))
            case ast.Compare(left, [ast.In() | ast.NotIn() as kind], [options]) if isinstance(
                options, ast.Tuple | ast.List | ast.Set
            ) and len(options.elts):
                is_in = isinstance(kind, ast.In)
                test, any_or_all = (ast.Eq(), ast.Or()) if is_in else (ast.NotEq(), ast.And())
                tests: list[ast.expr] = [ast.Compare(left, [test], [it]) for it in options.elts]
                return self._test(ast.BoolOp(any_or_all, tests))
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                return self._apply(_COMPARISONS[type(comparison)], left, right)
        example = "such as K % 8 == 0, D in (64, 128) or 0 <= ids < V"
        raise UsageError(f"{brief(unmarked(ast.unparse(node)))} is no condition, {example}")


def comparisons(node: ast.expr) -> Iterator[ast.expr]:
    """What must all hold: `0 <= i < V and V > 1` has three."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for value in node.values:
            yield from comparisons(value)
    elif isinstance(node, ast.Compare):
        pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        yield from (ast.Compare(left, [kind], [right]) for (left, right), kind in pairs)
    else:
        yield node


def split(text: object, what: str) -> list[str]:
    """At the commas outside brackets."""
    if not isinstance(text, str):
        raise UsageError(f"{what} is text, not {brief(text)}")
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{what} has at most {MAX_CHARACTERS:,} characters, not {len(text):,}")
    parts, depth = [""], 0
    for character in " ".join(text.split()):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def parse(text: str, what: str) -> ast.stmt:
    """One part of a list."""
    try:
        if "#" in text:  # Python would drop the rest
            raise SyntaxError("# has no meaning here")
        (statement,) = ast.parse(_KEYWORD_AS_NAME.sub(rf"\g<0>{_MARK}", text)).body
    except SyntaxError as error:
        raise UsageError(f"cannot read {brief(text)} in {what}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise UsageError(f"cannot read {brief(text)} in {what}") from None
    level: list[ast.AST] = [statement]
    for _ in range(MAX_DEPTH + 2):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise UsageError(f"{brief(text)} in {what} is nested more than {MAX_DEPTH} deep")
    return statement


def expressions(text: object, what: str) -> list[ast.expr]:
    found = []
    for part in split(text, what):
        if not isinstance(statement := parse(part, what), ast.Expr):
            hint = "; a comparison is written ==" * isinstance(statement, ast.Assign)
            raise UsageError(f"cannot read {brief(part)} in {what}{hint}")
        found.append(statement.value)
    return found


def unmarked(text: str) -> str:
    return text.replace(_MARK, "")
