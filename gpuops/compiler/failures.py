"""Tells what a failed compile means: a mistake in the source, or something that gpuops lacks."""

import re
from pathlib import Path

from gpuops.compiler.cccl import cccl
from gpuops.errors import CompileError, DeviceError, GpuopsError

_ERROR = re.compile(r"^(.*)\((\d+)\): (?:catastrophic )?error(?: #[\w-]+)?: (.*)", re.MULTILINE)
_NO_FILE = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_CCCL = re.compile(r"(?:cub|cuda|thrust|nv)/")
_NESTED_LAUNCH = re.compile(r"device-side kernel launch|kernel launch from __device__")
_HOST_CODE = re.compile(r'__host__ function|"(?:cuda[A-Z]\w+|cout|cerr|vector|string)"|"main"')
_NEWER_TARGET = re.compile(r"(?:Instruction|Feature) '([^']+)' not supported on \.target 'sm_90'")
_MMA = re.compile(r"\s*#\s*include\s*.mma\.h")
_HOST_ADVICE = (
    "NVRTC compiles only device code, so put host code in another file, "
    "or between #ifndef __CUDACC_RTC__ and #endif."
)


def name_error(log: str) -> str | None:
    """Why a name expression is no kernel, if the source itself is sound."""
    first = _ERROR.search(log)
    return first[3] if first and first[1] == "__nv_name_map" else None


def error_from_log(log: str, name: str, text: str) -> GpuopsError:
    for found in _ERROR.finditer(log):
        if _NESTED_LAUNCH.search(found[3]):
            place = _place(found[1], int(found[2]), log[found.end() :].split("\n")[1])
            return DeviceError(
                f"dynamic parallelism (a kernel's own launch) is not supported{place}"
            )
    if newer := _NEWER_TARGET.search(log):
        return DeviceError(f"{name} uses {newer[1]}, which needs a target past plain sm_90")
    missing = _NO_FILE.search(log)
    if missing and missing[1].startswith("crt/mma."):
        lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if _MMA.match(line)]
        return DeviceError(
            "tensor cores (wmma) are not supported: <mma.h> needs the CUDA toolkit's own headers"
            + (_place(name, *lines[0]) if lines else f"\n  in a header of {Path(name).name}")
        )
    if missing and _CCCL.match(missing[1]) and not cccl().folders:
        return DeviceError(
            f"{name} needs <{missing[1]}> from CCCL, which is not installed: "
            "pip install 'nvidia-cuda-cccl==13.*'"
        )
    if missing and missing[1].startswith("curand"):
        return DeviceError(
            f"{name} needs <{missing[1]}>, and cuRAND is not installed: give the folder of its "
            "headers with the option -I"
        )
    message = f"{name} does not compile:\n{log}"
    if missing:
        return CompileError(
            f"{message}\nFor a header of your own, add its folder with the option -I. "
            f"For one that only the host needs: {_HOST_ADVICE}"
        )
    return CompileError(f"{message}\n{_HOST_ADVICE}" if _HOST_CODE.search(log) else message)


def _place(file: str, number: int, line: str) -> str:
    return f"\n  at {Path(file).name}:{number}: {line.strip()}"
