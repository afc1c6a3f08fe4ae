"""Tells what a failed compile means: a mistake in the source, or something that gpuops lacks."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpuops.compiler.cccl import cccl
from gpuops.compiler.diagnostics import Diagnostic, errors_in, first_errors
from gpuops.compiler.extra_headers import extra_headers, folder_of
from gpuops.errors import CompileError, DeviceError, GpuopsError, first_few

_NO_FILE = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_CCCL = re.compile(r"(?:cub|cuda|thrust|nv)/")
_NESTED_LAUNCH = re.compile(r"device-side kernel launch|kernel launch from __device__")
_HOST_CODE = re.compile(r'__host__ function|"(?:cuda[A-Z]\w+|cout|cerr|vector|string)"|"main"')
_NEWER_TARGET = re.compile(r"(?:Instruction|Feature) '([^']+)' not supported on \.target '(\w+)'")
_HOST_ADVICE = "NVRTC compiles only device code, so a kernel cannot use what is for the host."
_SHOWN_HEADERS = 12


def name_error(log: str) -> str | None:
    """Why a name expression is no kernel, if the source itself is sound."""
    errors = errors_in(log)
    return errors[0].message if errors and errors[0].file == "__nv_name_map" else None


def error_from_log(
    log: str, name: str, dropped: Sequence[str], others: Sequence[Diagnostic]
) -> GpuopsError:
    """`dropped` are the headers that were left out, and `others` the errors in code that was."""
    for error in errors_in(log):
        if _NESTED_LAUNCH.search(error.message):
            place = _place(error.file, error.line, error.text.split("\n")[1])
            return DeviceError(
                f"dynamic parallelism (a kernel's own launch) is not supported{place}"
            )
    if newer := _NEWER_TARGET.search(log):
        return DeviceError(f"{name} uses {newer[1]}, which needs a target past plain {newer[2]}")
    missing = _NO_FILE.search(log)
    for extra in extra_headers():
        if missing and extra.word in missing[1] and not folder_of(extra):
            return DeviceError(
                f"{name} needs <{missing[1]}>, which is not installed: pip install "
                f"{extra.wheels[0][0]}, or point CUDA_PATH at a CUDA toolkit"
            )
    if missing and _CCCL.match(missing[1]) and not cccl().folders:
        return DeviceError(
            f"{name} needs <{missing[1]}> from CCCL, which is not installed: "
            "pip install 'nvidia-cuda-cccl==13.*'"
        )
    lines = [f"{name} does not compile:", first_errors(log, others)]
    if dropped:
        lines.append(dropped_note(dropped))
    if dropped or missing:
        lines.append("If the kernel needs a header of your own, add its folder with the option -I.")
    if _HOST_CODE.search(log):
        lines.append(_HOST_ADVICE)
    failure = CompileError("\n".join(lines))
    failure._diagnostics = errors_in(log)
    return failure


def dropped_note(headers: Sequence[str]) -> str:
    # A standard header has no dot, and is the least likely to be missed.
    names = sorted(dict.fromkeys(headers), key=lambda name: "." not in name)
    listed = first_few(names, _SHOWN_HEADERS)
    return f"These headers are missing or for the host, and were left out: {listed}."


def _place(file: str, number: int, line: str) -> str:
    return f"\n  at {Path(file).name}:{number}: {line.strip()}"
