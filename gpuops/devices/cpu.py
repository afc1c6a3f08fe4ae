"""The CPU device: the emulator behind the device protocol."""

import math
from typing import cast

import numpy as np

from gpuops.compiler.program import Program
from gpuops.devices.protocol import Extents, Launcher
from gpuops.emulator import module
from gpuops.emulator.async_units.tensor_maps import TiledLayout
from gpuops.emulator.native import buffers
from gpuops.emulator.options import current_options, monitored
from gpuops.emulator.targets import CPU_TARGETS, Target
from gpuops.errors import KernelFault


class CpuBuffer(buffers.GlobalBuffer):
    """Memory that the device owns."""


class CpuModule:
    def __init__(self, program: Program, target: Target) -> None:
        self.program, self._target = program, target
        self._module = module.LoadedProgram(program, target, CpuBuffer)

    def launcher(self, name: str, grid: Extents, block: Extents, shared: int) -> Launcher:
        def launch(arguments: tuple[np.generic, ...]) -> None:
            with monitored(name):
                if (options := current_options()).assemble:
                    self._require_registers(name, math.prod(block))
                packed = [argument.tobytes() for argument in arguments]
                self._module.launch(name, grid, block, packed, shared, options)

        return launch

    def variable(self, symbol: str) -> CpuBuffer:
        return cast(CpuBuffer, self._module.variable(symbol))

    def _require_registers(self, name: str, threads: int) -> None:
        target = self._target
        if threads > (most := target.max_threads(registers := self._module.registers(name))):
            raise KernelFault(
                f"invalid launch of kernel {name!r}: it takes {registers} registers a thread on "
                f"{target.name}, so a block can have {most} threads, and not {threads}\n"
                f"  hint: launch fewer, or declare __launch_bounds__({threads}) to make it fit",
                kind="launch",
                cause="registers",
            )


class CpuDevice:
    def __init__(self, name: str = "cpu") -> None:
        self.name, self.target = name, CPU_TARGETS[name]
        self.alias = name
        self.description = f"{self.target.virtual_name} PTX run on the host, no GPU"
        self.capability = self.target.capability

    def __repr__(self) -> str:
        return f"<gpuops device {self.name}>"

    @property
    def architecture(self) -> str:
        """One compile serves both the emulator and the assembler, where that has a say."""
        return self.target.name if current_options().assemble else self.target.virtual_name

    @property
    def is_cpu(self) -> bool:
        return self.name in CPU_TARGETS

    @property
    def max_shared_bytes(self) -> int:
        return self.target.max_shared_bytes

    def allocate(self, size: int) -> CpuBuffer:
        return CpuBuffer(size)

    def load(self, program: Program) -> CpuModule:
        return CpuModule(program, self.target)

    def encode_tensor_map(self, layout: TiledLayout, address: int) -> bytes:
        return layout.encode(address)

    def synchronize(self) -> None:
        """A launch has ended by the time it returns."""
