"""The few NVRTC calls that gpuops needs."""

import ctypes
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpuops.errors import DeviceError

_ASSEMBLER_NOTE = re.compile(rb"^ptxas +(?:info|\.) .*\n?", re.MULTILINE)


class NvrtcError(Exception):
    """NVRTC refused the source. `failures.py` turns its log into an error for the user."""

    def __init__(self, log: str) -> None:
        self.log = log


class NvrtcOutput(NamedTuple):
    lowered: list[str]  # a symbol for each expression
    log: bytes
    ptx: bytes
    cubin: bytes  # empty for a `compute_` architecture


NvrtcCall = Callable[
    [str, Sequence[str], dict[str, str]], NvrtcOutput
]  # takes text, options and headers


@cache
def _open(path: Path) -> ctypes.CDLL:
    try:
        # NVRTC opens its builtins by name, which would miss the wheel or find a system copy.
        for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"NVRTC does not load; reinstall its wheel: {error}") from error
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # a path need not be UTF-8


def _strings(texts: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    encoded = list(map(_encode, texts))
    return (ctypes.c_char_p * len(encoded))(*encoded)


def run_nvrtc(
    library: Path,
    text: str,
    name: str,
    options: Sequence[str],
    expressions: Sequence[str],
    headers: Mapping[str, str],
) -> NvrtcOutput:
    """`headers` take the place of files."""
    nvrtc, program = _open(library), ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        check(getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)))
        data = ctypes.create_string_buffer(size.value)
        if size.value:
            check(getattr(nvrtc, f"nvrtcGet{what}")(program, data))
        return data.raw

    def check(status: int) -> None:
        if status:
            raise DeviceError(f"NVRTC failed: {nvrtc.nvrtcGetErrorString(status).decode()}")

    def lowered(expression: str) -> str:
        result = ctypes.c_char_p()
        check(nvrtc.nvrtcGetLoweredName(program, _encode(expression), ctypes.byref(result)))
        return (result.value or b"").decode(errors="replace")

    given = len(headers), _strings(headers.values()), _strings(headers)
    check(nvrtc.nvrtcCreateProgram(ctypes.byref(program), _encode(text), _encode(name), *given))
    try:
        for expression in expressions:
            check(nvrtc.nvrtcAddNameExpression(program, _encode(expression)))
        status = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
        log = fetch("ProgramLog").replace(b"\0", b"").strip()
        if status:
            errors = _ASSEMBLER_NOTE.sub(b"", log) or nvrtc.nvrtcGetErrorString(status)
            reason = errors.decode(errors="replace").strip()
            if "invalid value for --gpu-architecture" in reason:
                raise DeviceError(
                    "this NVRTC does not know the GPU's architecture. For a GPU older than sm_75, "
                    "install the cuda12 extra and set GPUOPS_NVRTC=12; for a new one, upgrade NVRTC"
                )
            raise NvrtcError(reason)
        names = list(map(lowered, expressions))
        return NvrtcOutput(names, log, fetch("PTX").rstrip(b"\0"), fetch("CUBIN"))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
