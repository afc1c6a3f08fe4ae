"""Leaves out the host code of a file that was written for nvcc, since NVRTC takes none.

A top-level declaration goes if no device code names it, even through others. Lines keep their
numbers. This goes by the look of the text, so it is tried only on a source that did not compile.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuops.compiler.text import blank, code_only

_HOST_HEADER = re.compile(
    r"""^[ \t]*\#[ \t]*include[ \t]*[<"](?:
        (?:[io]|io|[io]?f|s)stream | iomanip | string | string_view | vector | (?:unordered_)?map
        | (?:unordered_)?set | list | deque | queue | chrono | random | memory | numeric | thread
        | mutex | stdexcept | exception | filesystem | ctime | time\.h | sys/\w+\.h | unistd\.h
        | omp\.h | Python\.h | (?:torch|ATen|c10|pybind11)/[\w/.]+ | cu(?:blas\w*|dnn|rand)\.h
        | cuda_profiler_api\.h | thrust/(?:device|host)_vector\.h )[>"]""",
    re.VERBOSE | re.MULTILINE,
)
_HOST_WORD = re.compile(
    r"<<<|\b(?:main|cuda[A-Z]\w*|fprintf|exit)\s*\(|(?<!__device__ )\b__host__\b(?!\s+__device__)"
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_REACHES_OUTSIDE = re.compile(r"\s*#\s*(?:if|el|endif|define|undef)")  # of its declaration
_MACRO = re.compile(r"\s*#\s*define\s+(\w+)(.*)", re.DOTALL)
_OPEN_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_DEVICE_WORDS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_WORD = re.compile(r"[A-Za-z_]\w*")
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(?:[^<>]|<[^<>]*>)*>")
_ATTRIBUTE = re.compile(r"\b(?:__\w+__|alignas|decltype)\s*\((?:[^()]|\([^()]*\))*\)")
_CLASS_HEAD = re.compile(r"\s*(?:struct|class|union)\s+(\w+)[^(]*$")


class _Declaration(NamedTuple):
    start: int
    stop: int
    name: str | None  # None for one that always stays
    words: set[str]
    calls_host: bool

    def is_root(self, markers: set[str]) -> bool:
        return self.name is None or not self.words.isdisjoint(markers)


def device_code(texts: Sequence[str], expressions: Sequence[str]) -> list[str]:
    """A source and its headers, less their host code. What the expressions name stays."""
    codes = list(map(code_only, texts))
    declared = [
        list(_declarations(_DIRECTIVE.sub(lambda match: blank(match[0]), code)))
        if _HOST_HEADER.search(text) or _HOST_WORD.search(code)
        else None
        for text, code in zip(texts, codes, strict=True)
    ]
    macros = [
        (match[1], set(_WORD.findall(match[2])))
        for code in codes
        for directive in _DIRECTIVE.findall(code)
        if (match := _MACRO.match(directive))
    ]
    markers = set(_DEVICE_WORDS)
    for name, words in macros:
        if words & markers:
            markers.add(name)

    uses: dict[str | None, set[str]] = defaultdict(set)  # under None, what is needed for certain
    uses[None].update(_WORD.findall(" ".join(expressions)))
    for name, words in macros:
        uses[name] |= words
    for code, declarations in zip(codes, declared, strict=True):
        if declarations is None:
            uses[None].update(_WORD.findall(_DIRECTIVE.sub("", code)))
        for declaration in declarations or ():
            if declaration.is_root(markers):
                uses[None] |= declaration.words
            elif not declaration.calls_host:
                uses[declaration.name] |= declaration.words
    needed = _reachable(uses)

    def is_host_only(found: _Declaration) -> bool:
        return not found.is_root(markers) and (found.calls_host or found.name not in needed)

    return [
        text if found is None else _without(text, code, filter(is_host_only, found))
        for text, code, found in zip(texts, codes, declared, strict=True)
    ]


def _reachable(uses: dict[str | None, set[str]]) -> set[str]:
    reached: set[str] = set()
    latest = uses[None]
    while latest:
        reached |= latest
        latest = {word for name in latest for word in uses[name]} - reached
    return reached


def _without(text: str, code: str, declarations: Iterable[_Declaration]) -> str:
    characters = list(text)
    for start, stop, *_ in declarations:
        characters[start:stop] = blank(text[start:stop])
        for directive in _DIRECTIVE.finditer(code, start, stop):
            if _REACHES_OUTSIDE.match(directive[0]):
                characters[directive.start() : directive.end()] = directive[0]
    return _HOST_HEADER.sub(lambda match: blank(match[0]), "".join(characters))


def _declarations(code: str) -> Iterator[_Declaration]:
    start, depth, head = 0, 0, None
    for match in re.finditer(r"[{};]", code):
        mark, stop = match[0], match.end()
        if not depth and (mark == "}" or _OPEN_SCOPE.fullmatch(code, start, match.start())):
            start = stop  # a namespace or extern "C" block opens or closes
            continue
        if head is None:
            head = _ATTRIBUTE.sub(" ", _TEMPLATE_HEAD.sub(" ", code[start : match.start()]))
        depth += {"{": 1, "}": -1, ";": 0}[mark]
        is_function = "(" in head.partition("=")[0] or "operator" in head
        if not depth and (mark == ";" or is_function):
            whole = code[start:stop]
            first = start + len(whole) - len(whole.lstrip())
            words, calls_host = set(_WORD.findall(whole)), bool(_HOST_WORD.search(whole))
            yield _Declaration(first, stop, _declared_name(head), words, calls_host)
            start, head = stop, None


def _declared_name(head: str) -> str | None:
    """What a function, variable, alias or struct is called. None where that is not plain."""
    if re.search(r"\b(?:enum|operator|static_assert|namespace)\b", head):
        return None
    if class_head := _CLASS_HEAD.match(head):
        return class_head[1]
    while (shorter := re.sub(r"<[^<>]*>", " ", head)) != head:
        head = shorter
    if "typedef" in head and re.search(r"\b(?:struct|class|union)\b|\(", head):
        return None
    if "(" not in head.partition("=")[0] and "," in head:
        return None  # const int A = 1, B = 2;
    declarator = re.split(r"[(=\[]", head)[0]
    name = re.search(r"(\w+)\s*(?:::\s*~?\w+\s*)?$", declarator)  # a member goes with its class
    return name[1] if name else None
