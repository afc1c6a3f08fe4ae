"""Leaves out the host code of a file that was written for nvcc, since NVRTC takes none.

A top-level declaration goes if no device code names it, even through others. Lines keep their
numbers, and a source with no sign of host code is not touched.
"""

import re
from collections.abc import Iterator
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
_HOST_CALL = re.compile(
    r"(?<!operator)<<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Launch)\w*\s*\("
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_MACRO = re.compile(r"\s*#\s*define\s+(\w+)(.*)", re.DOTALL)
_OPEN_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_DEVICE_WORDS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_WORD = re.compile(r"[A-Za-z_]\w*")
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(?:[^<>]|<[^<>]*>)*>")
_ATTRIBUTE = re.compile(r"\b(?:__\w+__|alignas|decltype)\s*\((?:[^()]|\([^()]*\))*\)")
_RECORD = re.compile(r"\s*(?:struct|class|union)\s+(\w+)[^(]*$")


class _Declaration(NamedTuple):
    start: int
    stop: int
    name: str | None  # None for one that always stays
    words: set[str]


def device_code(text: str) -> str:
    if not (_HOST_HEADER.search(text) or _HOST_CALL.search(text)):
        return text
    code = code_only(text)
    if not (_HOST_HEADER.search(code) or _HOST_CALL.search(code)):
        return text
    declarations = list(_declarations(_DIRECTIVE.sub(lambda match: blank(match[0]), code)))
    macros = [match for each in _DIRECTIVE.findall(code) if (match := _MACRO.match(each))]
    needed = _needed(declarations, [(each[1], set(_WORD.findall(each[2]))) for each in macros])

    characters = list(text)
    for start, stop, _, _ in (each for each in declarations if each not in needed):
        characters[start:stop] = blank(text[start:stop])
        for each in _DIRECTIVE.finditer(code, start, stop):
            if re.match(r"\s*#\s*(?:if|el|endif|define|undef)", each[0]):  # these reach outside
                characters[each.start() : each.end()] = each[0]
    return _HOST_HEADER.sub(lambda match: blank(match[0]), "".join(characters))


def _needed(
    declarations: list[_Declaration], macros: list[tuple[str, set[str]]]
) -> list[_Declaration]:
    markers = set(_DEVICE_WORDS)
    for name, words in macros:
        if words & markers:
            markers.add(name)
    needed = [each for each in declarations if each.name is None or each.words & markers]
    named: set[str] = set()
    while True:
        words = named.union(*(each.words for each in needed))
        words = words.union(*(body for name, body in macros if name in words))
        if words == named:
            return needed
        named = words
        needed += [each for each in declarations if each.name in named and each not in needed]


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
            yield _Declaration(first, stop, _declared_name(head), set(_WORD.findall(whole)))
            start, head = stop, None


def _declared_name(head: str) -> str | None:
    """What a function, variable, alias or struct is called. None where that is not plain."""
    if re.search(r"\b(?:typedef|enum|operator|static_assert|namespace)\b", head):
        return None
    if record := _RECORD.match(head):
        return record[1]
    declarator = re.split(r"[(=\[]", head)[0]
    if "(" not in head.partition("=")[0] and "," in head and "std::" not in head:
        return None  # const int A = 1, B = 2;
    words = _WORD.findall(declarator)
    return words[-1] if words else None
