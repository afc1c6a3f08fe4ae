"""The names of a kernel's parameters, which leave no trace in PTX."""

import re
from collections.abc import Iterator

from gpuops.compiler.includes import named_headers
from gpuops.compiler.program import Source
from gpuops.compiler.text import code_only

_GLOBAL = re.compile(r"\b__global__\b[^;{]*[;{]")
_CALL = re.compile(r"([\w#]+)\s*(?:<[^()]*>\s*)?\(")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:if|el|endif).*$|\\$", re.MULTILINE)
_LAST_WORD = re.compile(r"(\w+)\s*(?:\[[^\]]*\]\s*)*(?:=.*)?$", re.DOTALL)


def parameter_names(source: Source, kernel: str, count: int) -> list[str] | None:
    """From its definition, or else from the one macro that defines kernels with so many."""
    texts = [source.text, *named_headers(source.text, source.name, source.options).values()]
    found = [pair for text in texts for pair in _declarations(text) if len(pair[1]) == count]
    own = kernel.partition("(")[0].partition("<")[0].rpartition("::")[2].strip()
    if named := [(is_defined, names) for name, names, is_defined in found if name == own]:
        return max(named, key=lambda pair: pair[0])[1]
    of_macros = {
        tuple(names) for name, names, _ in found if "#" in name or name.isupper() or name == "name"
    }
    return list(of_macros.pop()) if len(of_macros) == 1 else None


def _declarations(text: str) -> Iterator[tuple[str, list[str], bool]]:
    """Each kernel's name, its parameters' names, and whether it has a body."""
    for declaration in _GLOBAL.findall(_DIRECTIVE.sub("", code_only(text))):
        for call in _CALL.finditer(declaration):
            if not call[1].startswith("__"):  # such as __launch_bounds__
                parameters = _split(declaration[call.end() :])
                words = [_LAST_WORD.search(parameter.strip()) for parameter in parameters]
                yield call[1], [word[1] if word else "" for word in words], declaration[-1] == "{"


def _split(text: str) -> list[str]:
    """At the commas of a list whose opening bracket is already past."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0:
            break
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts
