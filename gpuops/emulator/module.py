"""A compiled program, loaded on the CPU."""

import threading
from collections.abc import Sequence

import numpy as np

from gpuops.compiler.program import Program
from gpuops.emulator.buffers import Buffer
from gpuops.emulator.faults import describe_fault, describe_location
from gpuops.emulator.jit import NativeKernel, load_kernel
from gpuops.emulator.launch import Execution, Extents
from gpuops.emulator.printing import raise_interruption
from gpuops.emulator.ptx.syntax import UnsupportedPtx, Variable
from gpuops.emulator.records import Rights
from gpuops.errors import KernelFault

# Targets from 100 on speak another dialect of PTX.
ARCHITECTURE = "compute_90"

# Launches run one at a time, as on one stream. Atomics and LLVM both rely on that.
_LOCK = threading.RLock()


class Module:
    """Its `__device__` and `__constant__` variables keep their values between launches."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._kernels: dict[str, NativeKernel] = {}
        self._globals: dict[str, Buffer] = {}

    def launch(
        self,
        name: str,
        grid: Extents,
        block: Extents,
        arguments: Sequence[bytes],
        dynamic_shared: int = 0,
    ) -> None:
        with _LOCK:
            kernel = self._kernels.get(name) or self._load(name)
            execution = Execution(kernel, self._globals, grid, block, arguments, dynamic_shared)
            if thread := execution.run():
                raise_interruption()
                message = describe_fault(name, self._program.source, execution, thread)
                kinds = {"out-of-bounds": "out-of-bounds", "misaligned": "misaligned"}
                kinds |= {"deadlock": "barrier", "warp": "warp-mask", "endless": "endless"}
                kind = (kinds | {"failed": "assertion"}).get(message.split()[0], "fault")
                raise KernelFault(
                    message, kind=kind, cause=kernel.layout.sites[thread.site].location
                )

    def _load(self, name: str) -> NativeKernel:
        try:
            kernel = load_kernel(self._program.ptx, self._program.entry(name))
        except UnsupportedPtx as error:
            heading = f"the CPU device cannot run kernel {name!r}: {error}"
            lines = [heading, *describe_location(self._program.source, error.location or ())]
            raise UnsupportedPtx("\n".join(lines)) from None
        self._allocate_globals(kernel.layout.variables)
        self._kernels[name] = kernel
        return kernel

    def _allocate_globals(self, variables: list[Variable]) -> None:
        rights = {"global": Rights.GLOBAL | Rights.WRITE, "const": Rights.CONST}
        new = [
            each for each in variables if each.space in rights and each.name not in self._globals
        ]
        for variable in new:
            self._globals[variable.name] = Buffer(variable.size, rights[variable.space])
        for variable in new:
            memory = self._globals[variable.name].bytes
            memory[: len(variable.data)] = np.frombuffer(variable.data, np.uint8)
            for offset, target, addend in variable.pointers:
                memory[offset : offset + 8].view(np.uint64)[0] = (
                    self._globals[target].address + addend
                )
