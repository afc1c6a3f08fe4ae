"""C++ text as preprocessing tokens."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<gap> (?: [^\S\n]+ | \\[ \t]*\n | //(?:\\\n|[^\n])* | /\*.*?\*/ )+ )
      | (?:u8|[uUL])? (?: R"(?P<mark>[^\s()\\]*)\(.*?\)(?P=mark)"
                        | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
      | \.?\d (?:[eEpP][+-]|'\w|[\w.])* | [\w$]+
      | <<< | >>> | \.\.\. | ->\*? | \.\* | :: | \#\# | \+\+ | -- | && | \|\| | <<=? | >>=?
      | [-+*/%^&|<>=!]= | .""",
    re.VERBOSE | re.DOTALL,
)
CLOSER = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int = 0  # in its file
    line: int = 0
    spaced: bool = True  # after white space
    hidden: frozenset[str] = frozenset()  # the macros that it came out of

    @property
    def stop(self) -> int:
        return self.start + len(self.text)


class Line(NamedTuple):
    tokens: list[Token]
    stop: int  # where its line ending is


class LimitPassed(Exception):
    """The source is too large or too deeply nested to prune. The message says which limit."""


def logical_lines(text: str) -> list[Line]:
    """The lines that hold a token. A backslash or a block comment joins two into one."""
    lines: list[Line] = []
    tokens: list[Token] = []
    number, spaced = 1, True
    for match in _TOKEN.finditer(text):
        found = match[0]
        if found == "\n":
            if tokens:
                lines.append(Line(tokens, match.start()))
            tokens, spaced = [], True
        elif match["gap"]:
            spaced = True
        else:
            tokens.append(Token(found, match.start(), number, spaced))
            spaced = False
        number += found.count("\n")
    return [*lines, Line(tokens, len(text))] if tokens else lines


def tokens_of(text: str) -> list[Token]:
    return [token for line in logical_lines(text) for token in line.tokens]


def spelling(tokens: Iterable[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


def is_identifier(word: str) -> bool:
    return word.replace("$", "_").isidentifier()


def closers(words: Sequence[str]) -> dict[int, int]:
    """Where each bracket closes. One that never does runs to the end."""
    found: dict[int, int] = {}
    unclosed: list[int] = []
    for position, word in enumerate(words):
        if word in CLOSER:
            unclosed.append(position)
        elif unclosed and word == CLOSER[words[unclosed[-1]]]:
            found[unclosed.pop()] = position
    return found | dict.fromkeys(unclosed, len(words))
