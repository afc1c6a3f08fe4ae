"""The CPU device: the emulator behind the device protocol."""

import math

import numpy as np

from gpuops.compiler.program import Program
from gpuops.compiler.resources import resources_of
from gpuops.devices.protocol import Bytes, Extents, Launcher
from gpuops.emulator import module
from gpuops.emulator.launch import MAX_SHARED_BYTES
from gpuops.emulator.native import buffers
from gpuops.emulator.options import current_options, monitored
from gpuops.errors import KernelFault

TARGET = "sm_90"  # it gives the emulator's own PTX, and a cubin besides


class CpuBuffer(buffers.GlobalBuffer):
    def write(self, start: int, data: Bytes) -> None:
        self.bytes[start : start + data.size] = data
        self.note_written(start, start + data.size)

    def read(self, start: int, stop: int) -> Bytes:
        return self.bytes[start:stop].copy()


class CpuModule:
    def __init__(self, program: Program) -> None:
        self.program, self._module = program, module.LoadedProgram(program)
        self._registers: dict[str, int] = {}  # of a thread, by kernel

    def launcher(self, name: str, grid: Extents, block: Extents, shared: int) -> Launcher:
        def launch(arguments: tuple[np.generic, ...]) -> None:
            with monitored(name):
                if (options := current_options()).assemble:
                    self._require_registers(name, math.prod(block))
                packed = [argument.tobytes() for argument in arguments]
                self._module.launch(name, grid, block, packed, shared, options)

        return launch

    def _require_registers(self, name: str, threads: int) -> None:
        if name not in self._registers:
            self._registers[name] = resources_of(self.program.source, name, TARGET).registers
        if threads > (most := max_threads(registers := self._registers[name])):
            raise KernelFault(
                f"invalid launch of kernel {name!r}: it takes {registers} registers a thread on "
                f"{TARGET}, so a block can have {most} threads, and not {threads}\n"
                f"  hint: launch fewer, or declare __launch_bounds__({threads}) to make it fit",
                kind="launch",
                cause="registers",
            )


def max_threads(registers: int) -> int:
    """A multiprocessor has 4 banks of 16,384. A warp takes a multiple of 256 from one of them."""
    of_a_warp = -(-32 * registers // 256) * 256
    return 4 * (16_384 // of_a_warp) * 32


class CpuDevice:
    name = "cpu"
    description = f"{module.ARCHITECTURE} PTX run on the host, no GPU"
    max_shared_bytes = MAX_SHARED_BYTES

    def __repr__(self) -> str:
        return "<gpuops device cpu>"

    @property
    def architecture(self) -> str:
        """One compile serves both the emulator and the assembler, where that has a say."""
        return TARGET if current_options().assemble else module.ARCHITECTURE

    def allocate(self, size: int) -> CpuBuffer:
        return CpuBuffer(size)

    def load(self, program: Program) -> CpuModule:
        return CpuModule(program)

    def synchronize(self) -> None:
        """A launch has ended by the time it returns."""
