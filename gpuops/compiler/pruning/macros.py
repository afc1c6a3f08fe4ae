"""Macro expansion, by Prosser's algorithm: each token carries the macros that it came out of."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuops.compiler.pruning.tokens import LimitPassed, Token, spelling

MAX_TOKENS = 4_000_000
MAX_NESTING = 100

Arguments = dict[str, list[Token]]


class _Macro(NamedTuple):
    parameters: list[str] | None  # None if it takes no brackets
    is_variadic: bool
    body: Sequence[Token]


class MacroTable:
    def __init__(self) -> None:
        self.defined: dict[str, _Macro] = {}
        self.opaque: set[str] = set()  # taken for defined, and left for NVRTC to expand
        self._tokens = 0

    def __contains__(self, name: str) -> bool:
        return name in self.defined or name in self.opaque

    def define(self, tokens: Sequence[Token]) -> None:
        """Takes what follows `#define`."""
        words = [token.text for token in tokens]
        if words[1:2] == ["("] and not tokens[1].spaced and ")" in words:
            end = words.index(")")
            names = [word for word in words[2:end] if word not in (",", "...")]
            is_variadic = words[end - 1] == "..."
            if is_variadic and words[end - 2] in ("(", ","):
                names.append("__VA_ARGS__")
            self.defined[words[0]] = _Macro(names, is_variadic, tokens[end + 1 :])
        elif words:
            self.defined[words[0]] = _Macro(None, False, tokens[1:])

    def count(self, tokens: int) -> None:
        self._tokens += tokens
        if self._tokens > MAX_TOKENS:
            raise LimitPassed(f"it expands to over {MAX_TOKENS:,} tokens")

    def expand(self, tokens: Sequence[Token], depth: int = 0) -> list[Token]:
        return [token for _, made in self.expansions(tokens, depth) for token in made]

    def expansions(
        self, tokens: Sequence[Token], depth: int = 0
    ) -> Iterator[tuple[Sequence[Token], list[Token]]]:
        """Each lone token or outermost macro call, with what it becomes."""
        if depth > MAX_NESTING:
            raise LimitPassed(f"its macro calls nest over {MAX_NESTING} deep")
        pending = list(reversed(tokens))
        while pending:
            if pending[-1].text not in self.defined:  # nearly all, so this is worth a short way
                alone = [pending.pop()]
                yield alone, alone
                continue
            start, untouched, made = len(tokens) - len(pending), len(pending) - 1, []
            while len(pending) > untouched:
                token = pending.pop()
                replacement = self._replace(token, pending, depth)
                untouched = min(untouched, len(pending))
                if replacement is None:
                    made.append(token)
                else:
                    pending += reversed(replacement)
            yield tokens[start : len(tokens) - untouched], made

    def _replace(self, name: Token, pending: list[Token], depth: int) -> list[Token] | None:
        macro = self.defined.get(name.text)
        if macro is None or name.text in name.hidden:
            return None
        arguments: Arguments = {}
        hidden = name.hidden
        if macro.parameters is not None:
            if not (call := _take_call(pending, len(macro.parameters), macro.is_variadic)):
                return None
            given, closer = call
            arguments = dict(zip(macro.parameters, [*given, []], strict=False))
            hidden &= closer.hidden
        hidden |= {name.text}
        made = self._substitute(macro, arguments, depth)
        self.count(len(made) + 1)
        return [
            Token(token.text, 0, 0, token.spaced if n else name.spaced, token.hidden | hidden)
            for n, token in enumerate(made)
        ]

    def _substitute(self, macro: _Macro, arguments: Arguments, depth: int) -> list[Token]:
        rest = macro.parameters[-1] if macro.parameters and macro.is_variadic else None
        body = _with_options(macro.body, bool(arguments.get(rest))) if rest else macro.body
        words = ["", *(token.text for token in body), ""]
        expanded: Arguments = {}
        made: list[Token] = []
        for before, token, after in zip(words, body, words[2:], strict=False):
            word = token.text
            if word == "##" or (word == "#" and after in arguments):
                continue
            if word not in arguments:
                part = [token]
            elif before == "#":
                part = [Token(json.dumps(spelling(arguments[word]), ensure_ascii=False))]
            elif "##" in (before, after):
                part = arguments[word] or [Token("")]
            else:
                if word not in expanded:
                    expanded[word] = self.expand(arguments[word], depth + 1)
                part = expanded[word]
            if before != "##" or not made:
                made += [first._replace(spaced=token.spaced) for first in part[:1]] + part[1:]
            elif word == rest and made[-1].text == ",":  # GNU's: no arguments, no comma
                made = made + part if arguments[word] else made[:-1]
            else:
                made[-1:] = [Token(made[-1].text + part[0].text, 0, 0, made[-1].spaced), *part[1:]]
        return [token for token in made if token.text]


def _take_call(
    pending: list[Token], parameters: int, is_variadic: bool
) -> tuple[list[list[Token]], Token] | None:
    """Takes a bracketed list off the stack, if one is next: its items and its last bracket."""
    if not pending or pending[-1].text != "(":
        return None
    items: list[list[Token]] = [[]]
    depth = 0
    for position in reversed(range(len(pending) - 1)):
        token = pending[position]
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0:
            del pending[position:]
            return items, token
        if token.text == "," and not depth and not (is_variadic and len(items) == parameters):
            items.append([])
        else:
            items[-1].append(token)
    return None


def _with_options(body: Sequence[Token], has_rest: bool) -> list[Token]:
    """The body with each `__VA_OPT__(...)` settled."""
    pending, settled = list(reversed(body)), []
    while pending:
        token = pending.pop()
        if token.text == "__VA_OPT__" and (call := _take_call(pending, 1, True)):
            settled += call[0][0] if has_rest else [Token("")]
        else:
            settled.append(token)
    return settled
