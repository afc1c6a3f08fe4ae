"""The standard headers that NVRTC lacks. `include/` holds small stand-ins for them.

Their template parameters have reserved names, since users define macros such as N and T.
"""

import re
from functools import cache
from pathlib import Path

from gpuops.compiler.cache import fingerprint

SHIM_FOLDER = Path(__file__).parent / "include"

_OF_CUDA = ("gpuops/dependent_launch.h", "gpuops/tensor_map.h")
# What nvcc's users get without an #include.
_IMPLICIT = ("cmath", "cfloat", "climits", "cstdint", "cstdlib", "cstddef", *_OF_CUDA)
_IMPLICIT_IN_STD = (*_IMPLICIT, "algorithm", "limits", "type_traits", "utility")
_UNDEFINED = re.compile(
    r'(?:identifier|instance of overloaded function) "(\w+)" (?:is undef|matches)'
)
_NOT_IN_STD = re.compile(r'namespace "std" has no member "(\w+)"')
_DEFINITION = re.compile(
    r"(?:#define|struct|using(?: ::| )?|GPUOPS_\w+\() ?(\w+)"
    r"|^(?:constexpr|inline) .*?(\w+)(?:\(| =)",
    re.MULTILINE,
)


@cache
def shims_version() -> str:
    files = sorted(path for path in SHIM_FOLDER.rglob("*") if path.is_file())
    return fingerprint(part for path in files for part in (path.name, path.read_bytes()))


@cache
def _defined_by(header: str) -> set[str]:
    found = _DEFINITION.findall((SHIM_FOLDER / header).read_text(encoding="utf-8"))
    return {first or second for first, second in found}


def standard_macros() -> set[str]:
    """Such as M_PI and FLT_MAX."""
    return {name for header in _IMPLICIT for name in _defined_by(header) if name.isupper()}


def shims_wanted(log: str) -> list[str]:
    """The headers that define what a failed compile was missing."""
    return [
        header
        for headers, pattern in ((_IMPLICIT, _UNDEFINED), (_IMPLICIT_IN_STD, _NOT_IN_STD))
        for header in headers
        if _defined_by(header).intersection(pattern.findall(log))
    ]
