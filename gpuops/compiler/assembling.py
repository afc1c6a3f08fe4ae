"""Users' own PTX: checks its header, and assembles it with the ptxas inside NVRTC."""

import math
import re
from pathlib import Path

from gpuops.compiler.cache import cached, fingerprint
from gpuops.compiler.entries import PtxTarget, target_of, without_comments
from gpuops.compiler.nvrtc import NvrtcError, NvrtcOutput, run_nvrtc
from gpuops.compiler.source import Source
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, DeviceError

MAX_PTX_CHARACTERS = 64 << 20
MAX_DECLARED = 1 << 24  # registers, and elements of arrays with an initial value
# For the log to give each kernel's registers. NVRTC's own cache would skip the assembler.
ASSEMBLER_OPTIONS = ("--ptxas-options=--verbose", "--no-cache")

_HEADER = re.compile(r"\.version\s+[\d.]+|\.target\s+\w+(?:\s*,\s*\w+)*|\.address_size\s+\d+")
_ADDRESS_SIZE = re.compile(r"\.address_size\s+(\d+)")
_COUNTED = re.compile(r"<\s*+\w++\s*+>|(?:\[[\s\w]*+\]\s*+)++=?")
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,20}|[1-9]\d{0,20}")
_NOT_ASCII = re.compile(r"[^\t\n -~]")
_ERROR = re.compile(r"^ptxas [^;\n]*?(?:line (\d+); )?(?:error|fatal) *: (.*)", re.MULTILINE)
_SHOWN_ERRORS = 5
# NVRTC takes no PTX but inline assembly, which it copies unread. So the text closes the kernel
# that it stands in, and opens a function to take that kernel's end.
_START = "} // the text starts"


def require_header(source: Source) -> PtxTarget:
    if len(source.text) > MAX_PTX_CHARACTERS:
        size, most = len(source.text), MAX_PTX_CHARACTERS
        raise CompileError(f"{source.name} has {size:,} characters, and the limit is {most:,}")
    if (target := target_of(source.text)) is None:
        raise CompileError(f"{source.name} is no PTX module: it has no line like `.target sm_80`")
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


def assemble(source: Source, architecture: str) -> tuple[bytes, str]:
    """The cubin, and the assembler's log."""
    return _assembled(source, f"-arch={architecture}", *ASSEMBLER_OPTIONS)


def require_legal(source: Source, architecture: str) -> None:
    """ptxas reads and checks all of the text, but makes code only for the empty kernel."""
    _assembled(
        source, f"-arch={architecture}", "--ptxas-options=--entry=gpuops_before", "--no-cache"
    )


def _assembled(source: Source, *options: str) -> tuple[bytes, str]:
    def build() -> bytes:
        _limit_declarations(source)
        try:
            output = _run(source, *options)
        except NvrtcError as error:
            raise CompileError(_describe(source, error.log)) from None
        return output.log + b"\0" + output.cubin

    key = fingerprint(["ptx", toolchain().version, source.text, *options])
    log, _, cubin = cached("nvrtc", key, build).partition(b"\0")
    return cubin, log.decode(errors="replace")


def _limit_declarations(source: Source) -> None:
    """ptxas would allocate for them all."""
    code, total = without_comments(source.text), 0
    for found in _COUNTED.finditer(code):
        if found[0].endswith((">", "=")):
            total += math.prod(int(number, 0) for number in _NUMBER.findall(found[0])[:256])
        if total > MAX_DECLARED:
            raise CompileError(
                f"{source.name} declares more than {MAX_DECLARED:,} registers and initialised "
                f"elements\n{_place(source, code.count(chr(10), 0, found.start()) + 1)}"
            )


def _run(source: Source, *options: str) -> NvrtcOutput:
    """NVRTC writes a header of its own."""
    code = _HEADER.sub(lambda found: "\n" * found[0].count("\n"), without_comments(source.text))
    text = f"{_START}\n{_NOT_ASCII.sub('?', code)}\n.func gpuops_after() {{"
    literal = re.sub(r'[\\"?]', r"\\\g<0>", text).replace("\n", "\\n")
    wrapper = f'extern "C" __global__ void gpuops_before() {{ asm volatile("{literal}"); }}'
    return run_nvrtc(toolchain().library, wrapper, "module.cu", options, (), {})


def _describe(source: Source, log: str) -> str:
    above = _run(Source(""), "-arch=compute_80").ptx.partition(_START.encode())[0].count(b"\n") + 1
    errors, shown = list(dict.fromkeys(_ERROR.findall(log))), []
    for number, message in [error for error in errors if error[0]][:_SHOWN_ERRORS] or errors[:1]:
        shown += [message[:200], _place(source, int(number) - above)] if number else [message[:200]]
    return "\n".join([f"{source.name} does not assemble:", *(shown or [log[:1000]])])


def _place(source: Source, number: int) -> str:
    lines = source.text.rstrip().split("\n")
    number = min(max(number, 1), len(lines))
    return f"  at {Path(source.name).name}:{number}: {lines[number - 1].strip()[:200]}"
