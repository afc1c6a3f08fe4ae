"""nvcc compatibility: workarounds for code written for nvcc, applied only once NVRTC refuses it.

So a source that compiles as it stands is never altered, and one that defines its own INFINITY or
int64_t, as those written for NVRTC do, meets no clash.
"""

import re
from collections.abc import Sequence

from gpuops.compiler.includes import option_values
from gpuops.compiler.shims import shims_wanted

_DEFINE = re.compile(r"\s*(?:-D=?|--define-macro=)\s*(\w+)(?:=(.*))?")
_IN_BUILT_IN_HEADER = re.compile(r"^__nv_nvrtc_builtin_header\.h\(\d+\): error", re.MULTILINE)
_MACROS = "gpuops_macros.h"


class Adaptations:
    def __init__(self, options: tuple[str, ...], predefined: Sequence[str]) -> None:
        given = option_values(options, "-D", "--define-macro")
        self._definitions = [
            *predefined,
            *(f"{macro}=1" if "=" not in macro else macro for macro in given),
        ]
        self._options = options
        self._implicit: list[str] = []
        self._macros = ""

    def definitions(self) -> list[str]:
        """The macros that hold before the first line, as they would follow `#define`."""
        return [definition.replace("=", " ", 1) for definition in self._definitions]

    def arguments(self, headers: Sequence[str] = ()) -> tuple[tuple[str, ...], dict[str, str]]:
        """The options, which pre-include these headers too, and the headers kept in memory."""
        copies = {_MACROS: self._macros} if self._macros else {}
        first = [*self._implicit, *headers, *copies]
        return (*(f"--pre-include={header}" for header in first), *self._options), copies

    def adapt_to(self, log: str) -> bool:
        """Changes the next attempt. False if nothing is left to try."""
        return self.defer_macros(log) or self._include_shims(log)

    def defer_macros(self, log: str) -> bool:
        """NVRTC applies -DT=float to its own built-in header too, and that has a T."""
        macros = [match for option in self._options if (match := _DEFINE.fullmatch(option))]
        if not (macros and _IN_BUILT_IN_HEADER.search(log)):
            return False
        self._macros = "".join(f"#define {macro[1]} {macro.groups('1')[1]}\n" for macro in macros)
        self._options = tuple(option for option in self._options if not _DEFINE.fullmatch(option))
        return True

    def _include_shims(self, log: str) -> bool:
        more = [shim for shim in dict.fromkeys(shims_wanted(log)) if shim not in self._implicit]
        self._implicit += more
        return bool(more)
