"""nvcc compatibility: workarounds for code written for nvcc, applied only once NVRTC refuses it.

So a source that compiles as it stands is never altered, and one that defines its own INFINITY or
int64_t, as those written for NVRTC do, meets no clash.
"""

import re
from pathlib import Path

from gpuops.compiler.host_code import device_code
from gpuops.compiler.includes import forcing_copies, in_memory, is_saved_as
from gpuops.compiler.shims import shims_wanted

_DEFINE = re.compile(r"\s*(?:-D=?|--define-macro=)\s*(\w+)(?:=(.*))?")
_IN_BUILT_IN_HEADER = re.compile(r"^__nv_nvrtc_builtin_header\.h\(\d+\): error", re.MULTILINE)
_MACROS = "gpuops_macros.h"


class CompileAttempt:
    def __init__(
        self,
        text: str,
        name: str,
        options: tuple[str, ...],
        expressions: tuple[str, ...],
        headers: dict[Path, str],
    ) -> None:
        self._name, self._options, self._expressions = name, options, expressions
        self._paths, self._texts = list(headers), [text, *headers.values()]
        self._files_will_do = all(map(is_saved_as, headers, headers.values()))
        self._implicit: list[str] = []
        self._macros = ""

    def arguments(self) -> tuple[str, str, tuple[str, ...], tuple[str, ...], dict[str, str]]:
        """For `run_nvrtc`."""
        text, copies, first = self._texts[0], dict[str, str](), list(self._implicit)
        options = self._options
        if not self._files_will_do:
            headers = dict(zip(self._paths, self._texts[1:], strict=True))
            text, copies = in_memory(text, self._name, options, headers)
            options = forcing_copies(self._name, options, headers)
        if self._macros:
            copies[_MACROS] = self._macros
            first.append(_MACROS)
        options = (*(f"--pre-include={header}" for header in first), *options)
        return text, self._name, options, self._expressions, copies

    def adapt_to(self, log: str) -> bool:
        """Changes the next attempt. False if nothing is left to try."""
        return self._defer_macros(log) or self._drop_host_code() or self._include_shims(log)

    def _defer_macros(self, log: str) -> bool:
        """NVRTC applies -DT=float to its own built-in header too, and that has a T."""
        macros = [match for option in self._options if (match := _DEFINE.fullmatch(option))]
        if not (macros and _IN_BUILT_IN_HEADER.search(log)):
            return False
        self._macros = "".join(f"#define {macro[1]} {macro.groups('1')[1]}\n" for macro in macros)
        self._options = tuple(option for option in self._options if not _DEFINE.fullmatch(option))
        return True

    def _drop_host_code(self) -> bool:
        stripped = device_code(self._texts, self._expressions)
        if stripped == self._texts:
            return False
        self._texts, self._files_will_do = stripped, False
        return True

    def _include_shims(self, log: str) -> bool:
        more = [shim for shim in dict.fromkeys(shims_wanted(log)) if shim not in self._implicit]
        self._implicit += more
        return bool(more)
