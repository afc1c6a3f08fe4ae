"""Turns a source and the user's headers into one row of words, each of which knows its place.

The toolkit's headers are not read, so an `#if` on one of their macros may be guessed wrongly.
A branch that was never taken is therefore replaced with an `#error`. If NVRTC meets that, the
source is read again with the branch in `forced`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.includes import HeaderSearch
from gpuops.compiler.pruning.conditions import holds
from gpuops.compiler.pruning.macros import MAX_NESTING, MacroTable
from gpuops.compiler.pruning.tokens import (
    LimitPassed,
    Line,
    Token,
    logical_lines,
    spelling,
    tokens_of,
)
from gpuops.compiler.shims import standard_macros

# These apply to the next statement or function, so they go when it goes.
_ATTACHED_PRAGMAS = {"unroll", "nounroll", "omp", "nv_exec_check_disable", "hd_warning_disable"}


@dataclass(eq=False)
class _Branch:
    directive: Line
    body: list["Line | list[_Branch]"] = field(default_factory=list)
    stop: int = 0


class Span(NamedTuple):
    file: str
    start: int
    stop: int


class Origin(NamedTuple):
    """A lone token or a macro call in a file."""

    file: str
    written: Sequence[Token]
    first: int  # the position of its first word
    made: Sequence[Token]


class Include(NamedTuple):
    span: Span
    line: int
    name: str
    path: Path | None  # if it is one of the user's headers


class Preprocessor:
    def __init__(
        self,
        name: str,
        text: str,
        search: HeaderSearch,
        definitions: Iterable[str],
        forced: Collection[Span],
    ) -> None:
        self.texts = {name: text}
        self.words: list[str] = []
        self.origins: list[Origin] = []  # for each word
        self.includes: list[Include] = []
        self.macros = MacroTable()
        self._search, self._forced = search, forced
        self._taken: dict[Span, bool] = {}
        self._read_once: set[str] = set()
        self._run: list[Token] = []  # not yet expanded, as a call may go on in the next line
        for definition in definitions:
            self.macros.define(tokens_of(definition))
        for path in search.forced():
            self._read_header(path, 0)
        self._read(name, _tree(text), 0)
        self._expand(name)

    def skipped(self) -> list[Span]:
        return [span for span, is_taken in self._taken.items() if not is_taken]

    def _read_header(self, path: Path, depth: int) -> None:
        if (file := str(path)) not in self._read_once:
            self.texts[file] = self._search.text(path)
            self._read(file, _tree(self.texts[file]), depth + 1)
            self._expand(file)

    def _read(self, file: str, nodes: Sequence[Line | list[_Branch]], depth: int) -> None:
        if depth > MAX_NESTING:
            raise LimitPassed(f"its #include and #if lines nest over {MAX_NESTING} deep")
        for node in nodes:
            self.macros.count(1 if isinstance(node, list) else len(node.tokens))
            if isinstance(node, list):
                if branch := self._choose(file, node):
                    self._read(file, branch.body, depth + 1)
            elif node.tokens[0].text == "#":
                self._obey(file, node, depth)
            else:
                self._run += node.tokens

    def _choose(self, file: str, branches: list[_Branch]) -> _Branch | None:
        spans = {branch: Span(file, branch.directive.stop, branch.stop) for branch in branches}
        chosen = next((branch for branch in branches if spans[branch] in self._forced), None)
        for branch, span in spans.items():
            _, directive, *condition = branch.directive.tokens
            if chosen is None and holds(directive.text, condition, self.macros):
                chosen = branch
            self._taken[span] = branch is chosen or self._taken.get(span, False)
        return chosen

    def _obey(self, file: str, line: Line, depth: int) -> None:
        directive, operands = _directive(line), line.tokens[2:]
        first = operands[0].text if operands else ""
        if directive in ("define", "undef", "include"):
            self._expand(file)
        if directive == "define":
            self.macros.define(operands)
        elif directive == "undef":
            self.macros.defined.pop(first, None)
        elif directive == "include":
            self._include(file, line, depth)
        elif directive == "pragma" and first == "once":
            self._read_once.add(file)
        elif directive == "pragma" and first in _ATTACHED_PRAGMAS:
            start, number = line.tokens[0].start, line.tokens[0].line
            self._run.append(Token(self.texts[file][start : line.stop], start, number))

    def _include(self, file: str, line: Line, depth: int) -> None:
        operands = line.tokens[2:]
        is_literal = operands and operands[0].text[0] in '"<'
        spelt = spelling(operands if is_literal else self.macros.expand(operands))
        if spelt[:1] + spelt[-1:] not in ('""', "<>"):
            return
        name = spelt[1:-1]
        path = self._search.find(name, Path(file).parent if spelt[0] == '"' else None)
        span = Span(file, line.tokens[0].start, line.stop)
        self.includes.append(Include(span, line.tokens[0].line, name, path))
        if path:
            self._read_header(path, depth)
        else:  # so that a default under `#ifndef M_PI` is used only once NVRTC has confirmed it
            self.macros.opaque = standard_macros()

    def _expand(self, file: str) -> None:
        run, self._run = self._run, []
        for written, made in self.macros.expansions(run):
            self.origins += [Origin(file, written, len(self.words), made)] * len(made)
            self.words += [token.text for token in made]


def _directive(line: Line) -> str:
    return line.tokens[1].text if line.tokens[0].text == "#" and line.tokens[1:] else ""


@lru_cache(maxsize=64)
def _tree(text: str) -> list[Line | list[_Branch]]:
    """The lines, with each conditional as the list of its branches."""
    top: list[Line | list[_Branch]] = []
    unclosed: list[list[_Branch]] = []
    for line in logical_lines(text):
        directive = _directive(line)
        body = unclosed[-1][-1].body if unclosed else top
        if directive in ("if", "ifdef", "ifndef"):
            unclosed.append([_Branch(line)])
            body.append(unclosed[-1])
        elif unclosed and directive in ("elif", "elifdef", "elifndef", "else", "endif"):
            unclosed[-1][-1].stop = line.tokens[0].start
            if directive == "endif":
                unclosed.pop()
            else:
                unclosed[-1].append(_Branch(line))
        else:
            body.append(line)
    return top
