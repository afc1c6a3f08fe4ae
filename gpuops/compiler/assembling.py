"""Users' own PTX: holds it to limits, and assembles it with the ptxas inside NVRTC."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.cache import cached, fingerprint
from gpuops.compiler.confinement import OverLimit, run_confined
from gpuops.compiler.entries import PtxTarget, target_of, without_comments
from gpuops.compiler.nvrtc import NvrtcError, run_nvrtc
from gpuops.compiler.source import Source
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, DeviceError

MAX_PTX_SIZE = 32 << 20
MAX_PTX_NESTING = 1024
# For the log to give each kernel's registers. NVRTC's own cache would skip the assembler.
ASSEMBLER_OPTIONS = ("--ptxas-options=--verbose", "--no-cache")

_HEADER = re.compile(r"\.version\s+[\d.]+|\.target\s+\w+(?:\s*,\s*\w+)*|\.address_size\s+\d+")
_ADDRESS_SIZE = re.compile(r"\.address_size\s+(\d+)")
_NOT_ASCII = re.compile(r"[^\t\n -~]")
_NOTABLE = re.compile(rf'"[^"\n]*+"?|([{{(])|([)}}])|({_NOT_ASCII.pattern})')
_ERROR = re.compile(r"^ptxas [^;\n]*?(?:line (\d+); )?(?:error|fatal) *: (.*)", re.MULTILINE)
_SHOWN_ERRORS = 5
# NVRTC takes no PTX but inline assembly, which it copies unread. So the text closes the kernel
# that it stands in, and opens a function to take that kernel's end.
_START = "} // the text starts"


class PtxasLimits(NamedTuple):
    """For each 4 MiB of text. Its time grows as the square of the errors that it finds."""

    seconds: int  # of CPU
    gib: int


CHECKING, ASSEMBLING = PtxasLimits(8, 1), PtxasLimits(600, 16)


def require_size(name: str, size: int) -> None:
    if size > MAX_PTX_SIZE:
        raise CompileError(f"{name} has {size:,} bytes, and the limit for PTX is {MAX_PTX_SIZE:,}")


def require_header(source: Source) -> PtxTarget:
    require_size(source.name, len(source.text))
    if (target := target_of(source.text)) is None:
        cause = "it has no line like `.target sm_80`"
        if "\0" in source.text:
            cause = "it holds NUL bytes, as a cubin does, or UTF-16 with no byte-order mark"
        raise CompileError(f"{source.name} is no PTX module: {cause}")
    return target


def require_target(source: Source, capability: int) -> PtxTarget:
    target = require_header(source)
    if not target.runs_on(capability):
        raise DeviceError(
            f"{source.name} is PTX for {target}, which this device, an sm_{capability}, cannot "
            f"run. Compile it for sm_{capability}, or choose another device."
        )
    if (size := _ADDRESS_SIZE.search(without_comments(source.text))) and size[1] != "64":
        raise DeviceError(f"{source.name} has `.address_size {size[1][:9]}`; only 64 is supported")
    return target


def require_legal(source: Source, architecture: str) -> None:
    """ptxas reads and checks all of the text, but makes code only for the empty kernel."""
    options = f"-arch={architecture}", "--ptxas-options=--entry=gpuops_before", "--no-cache"
    _assembled(source, options, CHECKING)


def assemble(source: Source, architecture: str) -> tuple[bytes, str]:
    """The cubin, and the assembler's log."""
    return _assembled(source, (f"-arch={architecture}", *ASSEMBLER_OPTIONS), ASSEMBLING)


def _assembled(source: Source, options: tuple[str, ...], limits: PtxasLimits) -> tuple[bytes, str]:
    def build() -> bytes:
        _require_plain(source)
        share = 1 + (len(source.text) >> 22)
        seconds, gib = share * limits.seconds, share * limits.gib
        text = _wrapped(source.text)
        try:
            output = run_confined(toolchain().library, text, options, seconds, gib << 30)
        except NvrtcError as error:
            raise _rejection(source, error.log) from None
        except OverLimit:
            raise CompileError(
                f"ptxas needs more than {seconds} s or {gib} GiB for {source.name}. Look for a "
                "vast array or alignment, or for thousands of errors, as a missing .reg line gives."
            ) from None
        return output.log + b"\0" + output.cubin

    key = fingerprint(["ptx", toolchain().version, source.text, *options])
    log, _, cubin = cached("nvrtc", key, build).partition(b"\0")
    return cubin, log.decode(errors="replace")


def _require_plain(source: Source) -> None:
    """For these, ptxas would not name the cause."""
    code, depth = without_comments(source.text), 0
    for found in _NOTABLE.finditer(code):
        opening, closing, character = found.groups()
        depth += bool(opening) - bool(closing)
        if character or depth > MAX_PTX_NESTING:
            problem = f"brackets nest deeper than {MAX_PTX_NESTING:,}"
            if character:
                problem = f"PTX is ASCII text, and cannot hold U+{ord(character):04X}"
            line = code.count("\n", 0, found.start()) + 1
            raise _refusal(source, [problem, _place(source, line)])
    if depth > 0:
        problem = "it ends inside brackets: it is cut short, or lacks a closing one"
        raise _refusal(source, [problem, _place(source, code.count("\n") + 1)])


def _wrapped(ptx: str) -> str:
    """NVRTC writes a header of its own."""
    code = _HEADER.sub(lambda found: "\n" * found[0].count("\n"), without_comments(ptx))
    code = re.sub(r"[ \t]{2,}", " ", _NOT_ASCII.sub("?", code))
    text = f"{_START}\n{code}\n.func gpuops_after() {{"
    literal = re.sub(r'[\\"?]', r"\\\g<0>", text).replace("\n", "\\n")
    return f'extern "C" __global__ void gpuops_before() {{ asm volatile("{literal}"); }}'


@cache
def _lines_above() -> int:
    empty = run_nvrtc(toolchain().library, _wrapped(""), "module.cu", ["-arch=compute_80"], (), {})
    return empty.ptx.partition(_START.encode())[0].count(b"\n") + 1


def _rejection(source: Source, log: str) -> CompileError:
    errors, shown = list(dict.fromkeys(_ERROR.findall(log))), []
    for number, message in [error for error in errors if error[0]][:_SHOWN_ERRORS] or errors[:1]:
        shown.append(message[:200])
        if number:
            shown.append(_place(source, int(number) - _lines_above()))
    return _refusal(source, shown or [log[:1000]])


def _refusal(source: Source, lines: list[str]) -> CompileError:
    return CompileError("\n".join([f"{source.name} does not assemble:", *lines]))


def _place(source: Source, number: int) -> str:
    lines = source.text.rstrip().split("\n")
    number = min(max(number, 1), len(lines))
    return f"  at {Path(source.name).name}:{number}: {lines[number - 1].strip()[:200]}"
