"""The value of an `#if`. It is only a first guess: NVRTC corrects it, see `preprocessor.py`."""

import operator
from collections.abc import Callable, Sequence

from gpuops.compiler.pruning.macros import MacroTable
from gpuops.compiler.pruning.tokens import Token, is_identifier

# From the loosest binding to the tightest.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b), "or": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b), "and": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: b and a // b, "%": lambda a, b: b and a % b},
]
_BINARY = {sign: (n, apply) for n, level in enumerate(_LEVELS) for sign, apply in level.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "not": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


def holds(directive: str, tokens: Sequence[Token], macros: MacroTable) -> bool:
    if directive == "else":
        return True
    if directive.endswith("def"):
        is_defined = bool(tokens) and tokens[0].text in macros
        return is_defined != directive.endswith("ndef")
    settled: list[Token] = []
    for token in tokens:
        last = [earlier.text for earlier in settled[-2:]]
        is_asked = is_identifier(token.text) and (
            last[-1:] == ["defined"] or last == ["defined", "("]
        )
        settled.append(Token(str(int(token.text in macros))) if is_asked else token)
    words = [token.text for token in macros.expand(settled) if token.text != "defined"]
    try:
        return bool(_binary(words[::-1]))
    except (IndexError, ValueError, RecursionError):
        return False


def _binary(pending: list[str], loosest: int = 0) -> int:
    value = _operand(pending)
    while pending and pending[-1] in _BINARY and _BINARY[pending[-1]][0] >= loosest:
        level, apply = _BINARY[pending.pop()]
        value = apply(value, _binary(pending, level + 1))
    return value


def _operand(pending: list[str]) -> int:
    word = pending.pop()
    if word in _UNARY:
        return _UNARY[word](_operand(pending))
    if word == "(":
        value = _binary(pending)
        pending.pop()
        return value
    return word == "true" if is_identifier(word) else int(word.rstrip("uUlL"), 0)
