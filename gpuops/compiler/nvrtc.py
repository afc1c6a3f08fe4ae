"""The few NVRTC calls that gpuops needs."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gpuops.errors import CompileError, DeviceError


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


def run_nvrtc(library: Path, text: str, name: str, options: Sequence[str]) -> tuple[bytes, bytes]:
    """Returns the PTX and the cubin, which is empty for a `compute_` architecture."""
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

    source, filename = text.encode(), os.fsencode(name)
    check(nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, filename, 0, None, None))
    try:
        flags = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if status := nvrtc.nvrtcCompileProgram(program, len(flags), flags):
            log = fetch("ProgramLog").decode(errors="replace").strip("\0\n ")
            reason = log or nvrtc.nvrtcGetErrorString(status).decode()
            if "invalid value for --gpu-architecture" in reason:
                raise DeviceError(
                    "this NVRTC does not know the GPU's architecture. For a GPU older than sm_75, "
                    "install the cuda12 extra and set GPUOPS_NVRTC=12; for a new one, upgrade NVRTC"
                )
            raise CompileError(f"{name} does not compile:\n{reason}")
        return fetch("PTX").rstrip(b"\0"), fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
