"""Kernels' names as people write them, and as the compiler lowers them."""

import ctypes
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from gpuops.compiler.text import code_only

_TEMPLATE = re.compile(
    r"\btemplate\s*<[^;{}]*?\b__global__\b[^;{}]*?\b(?!__)(\w+)\s*\(",
)
_BRACE = re.compile(r"(?:\bnamespace\s+([\w:]+)\s*)?\{|\}")
_CUBS_OWN = re.compile(r"cub::.*EmptyKernel<void>")


class KernelName(NamedTuple):
    entry: str  # in the PTX and the cubin
    name: str  # such as ns::scale<float, 4>
    parameters: str = ""  # with their brackets, unless it is extern "C"


@cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL] | None:
    try:
        return ctypes.CDLL("libstdc++.so.6"), ctypes.CDLL(None)  # NumPy's wheels need it too
    except OSError:
        return None


def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z") or not (libraries := _libraries()):
        return symbol
    function = libraries[0]["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    if not (address := function(symbol.encode(), None, None, None)):
        return symbol
    try:
        text = ctypes.string_at(address).decode(errors="replace")
    finally:
        libraries[1].free(ctypes.c_void_p(address))
    return text.replace("(anonymous namespace)::", "")


@lru_cache(maxsize=4096)  # every launch looks its kernel up
def kernel_name(entry: str) -> KernelName:
    text, depth = demangle(entry), 0
    if text.endswith(")"):
        for position in reversed(range(len(text))):
            depth += {")": 1, "(": -1}.get(text[position], 0)
            if not depth:
                return KernelName(entry, text[:position].removeprefix("void "), text[position:])
    return KernelName(entry, text)


def name_expressions(name: str) -> tuple[str, ...]:
    """What NVRTC must be asked for. It emits every kernel that is no template unasked."""
    name = kernel_name(name).name if name.startswith("_Z") else name
    return (name,) if re.search("<|::", name) and not name.endswith(")") else ()


def wanted_names(name: str) -> tuple[str, ...]:
    """What to keep of a source that must be pruned for this kernel."""
    return (kernel_name(name).name if name.startswith("_Z") else name,) if name else ()


def matching(wanted: str, entries: Iterable[str]) -> list[KernelName]:
    """The kernels that fit best. A namespace or template arguments may be left out."""
    kernels, wanted = list(map(kernel_name, entries)), _squeezed(wanted)
    exact = [kernel for kernel in kernels if wanted in _spellings(kernel)]
    return exact or [
        kernel for kernel in kernels if f"::{kernel.name.partition('<')[0]}".endswith(f"::{wanted}")
    ]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _spellings(kernel: KernelName) -> tuple[str, str]:
    return _squeezed(kernel.name), _squeezed(kernel.name + kernel.parameters)


def readable(entries: Iterable[str]) -> list[str]:
    """A name that picks each kernel out. Overloads get their parameters."""
    kernels = [found for found in map(kernel_name, entries) if not _CUBS_OWN.fullmatch(found.name)]
    uses = Counter(kernel.name for kernel in kernels)
    return [kernel.name + kernel.parameters * (uses[kernel.name] > 1) for kernel in kernels]


def templates(text: str) -> list[str]:
    """Kernel templates leave no trace in PTX, so the text is searched. Good only for messages."""
    code, names = code_only(text), []
    for template in _TEMPLATE.finditer(code):
        scopes: list[str] = []
        for brace in _BRACE.finditer(code, 0, template.start()):
            scopes = scopes[:-1] if brace[0] == "}" else [*scopes, brace[1] or ""]
        names.append("::".join([*filter(None, scopes), template[1]]))
    return list(dict.fromkeys(names))
