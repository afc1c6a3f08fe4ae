"""Lays out a launch's threads and variables, and runs its blocks."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.codegen.jit import NativeKernel
from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.codegen.shared_window import variable_address
from gpuops.emulator.native import buffers
from gpuops.emulator.native.abi import (
    BUFFER_SHIFT,
    PAGE_BYTES,
    WARP_SIZE,
    WIDEST_ACCESS,
    Launch,
    Region,
    Rights,
    Thread,
)
from gpuops.emulator.native.async_abi import AsyncUnits
from gpuops.emulator.native.linking import native
from gpuops.emulator.options import Extents
from gpuops.emulator.ptx.syntax import Variable
from gpuops.emulator.runtime import scheduler
from gpuops.emulator.targets import Target
from gpuops.errors import KernelFault, UsageError

NO_LIMIT = 1 << 62
_THREADS_PER_CALL = 1 << 14  # Python sees Ctrl-C between calls, and in long loops
_UNSET_BYTE = 0xFF  # NaN in every float format

_PARAMETER_RIGHTS = int(Rights.PARAM | Rights.GLOBAL)
_THREAD = np.dtype(Thread)
_PYTHON_FUNCTIONS = [
    ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    for name in ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
]


class Execution:
    """One run of a launch. It owns all the memory that its ABI structs point to."""

    def __init__(
        self,
        target: Target,
        kernel: NativeKernel,
        globals: Mapping[str, buffers.GlobalBuffer],
        grid: Extents,
        block: Extents,
        arguments: Sequence[bytes],
        dynamic_shared: int,
        blocks: Sequence[range],
        max_loops: int,
        loop_limit: int,
        launch: Launch,
    ) -> None:
        self.kernel, self.globals, self.arguments = kernel, globals, arguments
        self._blocks, self._threads = blocks, math.prod(block)
        self._memory: list[NDArray[np.generic]] = []
        self.launch = launch
        self._check(target, dynamic_shared)
        parameters = self._keep(np.frombuffer(bytearray().join(arguments), np.uint8))
        self.variables = self._place_variables(parameters, dynamic_shared)
        self.failed: Thread | None = None
        launch.grid_x, launch.grid_y, launch.grid_z = grid
        launch.block_x, launch.block_y, launch.block_z = block
        launch.threads, launch.thread_count = self._make_threads(block), self._threads
        launch.buffers = ctypes.addressof(buffers.TABLE)
        launch.descriptors = ctypes.addressof(kernel.descriptors)
        launch.variables = ctypes.addressof(self.variables)
        launch.variable_count = len(self.variables)
        launch.parameters, launch.dynamic_shared = parameters, dynamic_shared
        launch.matrix_instructions = kernel.matrix_program.address(target.capability)
        launch.has_flags = kernel.layout.has_flags
        launch.async_units = self._make_async_units()
        launch.loop_limit, launch.max_loops = loop_limit, launch.max_loops or max_loops
        launch.save_thread, launch.restore_thread, launch.check_signals = _PYTHON_FUNCTIONS

    @property
    def block_count(self) -> int:
        return sum(map(len, self._blocks))

    @property
    def is_endless(self) -> bool:
        return bool(self.failed and self.launch.loops > self.launch.block_loops_end)

    @property
    def ending(self) -> tuple[int, ...]:
        """Equal for runs that end alike."""
        launch, thread = self.launch, self.failed
        if thread is None:
            return ()
        block = launch.index_x, launch.index_y, launch.index_z
        return (launch.stop, *block, thread.index, thread.site, thread.fault_address)

    def run(self, after_block: Callable[[], None] | None = None) -> None:
        """Runs up to the first thread that fails."""
        run_blocks, launch = native(scheduler.run_blocks), ctypes.addressof(self.launch)
        stride = 1 if after_block else _THREADS_PER_CALL // self._threads
        for blocks in self._blocks:
            for start in blocks[::stride]:
                stop = min(start + stride, blocks.stop)
                if failed := run_blocks(launch, self.kernel.address, start, stop):
                    self.failed = Thread.from_buffer_copy(Thread.from_address(failed))
                    return
                if after_block:
                    after_block()

    def _check(self, target: Target, dynamic_shared: int) -> None:
        layout = self.kernel.layout
        if (given := list(map(len, self.arguments))) != (expected := layout.parameter_sizes):
            raise UsageError(f"the kernel takes arguments of {expected} bytes, not {given}")
        _require_within("shared", layout.scratch_bytes[0] + dynamic_shared, target.max_shared_bytes)

    def _keep(self, array: NDArray[np.generic]) -> int:
        self._memory.append(array)
        return buffers.address_of(array)

    def _unset(self, size: int) -> int:
        return self._keep(np.full(size, _UNSET_BYTE, np.uint8))

    def _make_threads(self, block: Extents) -> int:
        memory = _fresh_threads(block).copy()
        if size := self.kernel.layout.register_file_bytes:
            threads = memory.view(_THREAD)
            threads["registers"] = self._unset(size * threads.size) + size * threads["index"]
        return self._keep(memory)

    def _make_async_units(self) -> int:
        if not self.kernel.layout.has_async_units:
            return 0
        return self._keep(np.empty(ctypes.sizeof(AsyncUnits), np.uint8))

    def _place_variables(self, parameters: int, dynamic_shared: int) -> ctypes.Array[Region]:
        layout = self.kernel.layout
        regions, dynamic = [Region()], None
        for slot, variable in enumerate(layout.variables, start=1):
            address = variable_address(layout.variables, variable, slot)
            if slot <= layout.parameter_count:
                region = Region(address, variable.size, _PARAMETER_RIGHTS, parameters)
                parameters += variable.size
            elif variable.space in ("global", "const"):
                region = buffers.TABLE[self.globals[variable.name].address >> BUFFER_SHIFT]
            elif variable.size:
                region = self._scratch(variable, address, variable.size)
            else:  # every `extern __shared__` array names the same memory
                region = dynamic = dynamic or self._scratch(variable, address, dynamic_shared)
            regions.append(region)
        return (Region * len(regions))(*regions)

    def _scratch(self, variable: Variable, address: int, size: int) -> Region:
        rights = Rights[variable.space.upper()] | Rights.WRITE
        is_shared = variable.space == "shared"
        span = (size if is_shared else size * self._threads) + WIDEST_ACCESS
        host = self._unset(span * (1 + self.launch.is_sanitized))  # its init mask follows it
        region = Region(address, size, rights, host, origin=address, init_mask=span)
        if is_shared:
            region.pages = self._keep(np.zeros(size // PAGE_BYTES + 1, np.uint64))
        else:
            # A callee reaches its parameters through local addresses too.
            region.rights, region.thread_stride = rights | Rights.LOCAL, size
            region.all_written = variable.space == "param"
        return region


def require_room(target: Target, layout: Layout) -> None:
    """Of all that does not depend on the launch."""
    shared, local = layout.scratch_bytes
    others = layout.variables[layout.parameter_count :]
    constant, in_calls = (
        sum(variable.size for variable in others if variable.space == space)
        for space in ("const", "param")
    )
    _require_within("static shared", shared, target.max_static_shared_bytes)
    _require_within("local", max(local, in_calls), target.max_local_bytes)
    _require_within("constant", constant, target.max_constant_bytes)
    _require_within("parameter", sum(layout.parameter_sizes), target.max_parameter_bytes)


def _require_within(space: str, size: int, limit: int) -> None:
    if size > limit:
        raise KernelFault(
            f"invalid launch: {size:,} bytes of {space} memory, and the limit is {limit:,}",
            kind="launch",
            cause=f"{space} memory",
        )


@lru_cache(maxsize=16)
def _fresh_threads(block: Extents) -> NDArray[np.uint8]:
    """Lanes past the end of the block stay in state 0, which is DONE."""
    threads = np.zeros(-(-math.prod(block) // WARP_SIZE) * WARP_SIZE, _THREAD)
    threads["index"] = index = np.arange(threads.size)
    rows, threads["x"] = np.divmod(index, block[0])
    threads["z"], threads["y"] = np.divmod(rows, block[1])
    return threads.view(np.uint8)  # which copies faster
