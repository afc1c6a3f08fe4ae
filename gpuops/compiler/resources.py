"""What the assembler says that a kernel takes of a multiprocessor."""

import re
from typing import NamedTuple

from gpuops.compiler.program import Source, compile_source
from gpuops.errors import DeviceError

_FRAME = r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"


class Resources(NamedTuple):
    registers: int  # of a thread
    spill_bytes: int  # that a thread's instructions store and load, in the kernel and its callees
    local_bytes: int  # of a thread's stack: spills, and arrays that stay out of registers
    shared_bytes: int  # static, of a block


def resources_of(source: Source, kernel: str, architecture: str) -> Resources:
    program = compile_source(source, architecture)
    heading = f"Compiling entry function '{program.entry(kernel)}'"
    report = program.log.partition(heading)[2].partition("Compiling entry function")[0]
    frames = [tuple(map(int, frame)) for frame in re.findall(_FRAME, report)]
    registers = re.search(r"Used (\d+) registers", report)
    if not (frames and registers):
        raise DeviceError(f"NVRTC did not report the registers of kernel {kernel!r}")
    stack, shared = (re.search(rf"(\d+) bytes {what}", report) for what in ("cumulative", "smem"))
    return Resources(
        int(registers[1]),
        sum(stores + loads for _, stores, loads in frames),
        int(stack[1]) if stack else frames[0][0],
        int(shared[1]) if shared else 0,
    )
