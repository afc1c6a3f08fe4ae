"""Lays out a launch's threads and variables, and runs its blocks."""

import ctypes
import math
import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator import buffers
from gpuops.emulator.jit import NativeKernel, scheduler_address
from gpuops.emulator.modes import current_sample
from gpuops.emulator.ptx.syntax import Variable
from gpuops.emulator.records import (
    BUFFER_SHIFT,
    VARIABLE_SHIFT,
    WARP_SIZE,
    Launch,
    Region,
    Rights,
    Thread,
    slot_address,
)
from gpuops.errors import KernelFault, UsageError

Extents = tuple[int, int, int]

_DEFAULT_LOOP_LIMIT = 1 << 28
_THREADS_PER_CALL = 1 << 14  # Python sees Ctrl-C only between calls
_UNSET_BYTE = 0xFF  # NaN in every float format
# An H100's limits.
_MAX_SHARED_BYTES, _MAX_STATIC_SHARED_BYTES, _MAX_LOCAL_BYTES = 227 << 10, 48 << 10, 512 << 10

_THREAD = np.dtype(Thread)
_RunBlocks = ctypes.CFUNCTYPE(
    ctypes.POINTER(Thread), ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint64
)


class Execution:
    """One launch. It owns all the memory that its records point to."""

    def __init__(
        self,
        kernel: NativeKernel,
        globals: Mapping[str, buffers.Buffer],
        grid: Extents,
        block: Extents,
        arguments: Sequence[bytes],
        dynamic_shared: int,
    ) -> None:
        self.kernel, self.globals, self.arguments = kernel, globals, arguments
        self._blocks, self._threads = math.prod(grid), math.prod(block)
        self._memory: list[NDArray[np.generic]] = []
        self._check(dynamic_shared)
        parameters = self._keep(np.frombuffer(b"".join(arguments), np.uint8))
        self.variables = self._place_variables(parameters, dynamic_shared)
        self.record = Launch(
            *grid,
            *block,
            threads=self._make_threads(block),
            thread_count=self._threads,
            buffers=ctypes.addressof(buffers.TABLE),
            variables=ctypes.addressof(self.variables),
            variable_count=len(self.variables),
            parameters=parameters,
            dynamic_shared=dynamic_shared,
            loop_limit=_loop_limit(),
        )

    def run(self) -> Thread | None:
        """Returns the first thread that fails."""
        run_blocks, launch = _RunBlocks(scheduler_address()), ctypes.addressof(self.record)
        stride = _THREADS_PER_CALL // self._threads
        starts = range(0, self._blocks, stride)
        if sample := current_sample():
            starts, stride = sorted(set(sample.choose(self._blocks))), 1  # type: ignore[assignment]
        for start in starts:
            stop = min(start + stride, self._blocks)
            if failed := run_blocks(launch, self.kernel.address, start, stop):
                return Thread.from_buffer_copy(failed.contents)
        return None

    def _check(self, dynamic_shared: int) -> None:
        layout = self.kernel.layout
        expected = [each.size for each in layout.variables[: layout.parameter_count]]
        if (given := [len(each) for each in self.arguments]) != expected:
            raise UsageError(f"the kernel takes arguments of {expected} bytes, not {given}")
        shared, local = (
            sum(each.size for each in layout.variables if each.space == space)
            for space in ("shared", "local")
        )
        for what, size, limit in [
            ("static shared", shared, _MAX_STATIC_SHARED_BYTES),
            ("shared", shared + dynamic_shared, _MAX_SHARED_BYTES),
            ("local", local, _MAX_LOCAL_BYTES),
        ]:
            if size > limit:
                raise KernelFault(
                    f"invalid launch: {size:,} bytes of {what} memory, and the limit is {limit:,}",
                    kind="launch",
                    cause=f"{what} memory",
                )

    def _keep(self, array: NDArray[np.generic]) -> int:
        self._memory.append(array)
        return array.ctypes.data

    def _unset(self, size: int) -> int:
        return self._keep(np.full(size, _UNSET_BYTE, np.uint8))

    def _make_threads(self, block: Extents) -> int:
        # Lanes past the end of the block stay in state 0, which is DONE.
        threads = np.zeros(-(-self._threads // WARP_SIZE) * WARP_SIZE, _THREAD)
        threads["index"] = index = np.arange(threads.size)
        rows, threads["x"] = np.divmod(index, block[0])
        threads["z"], threads["y"] = np.divmod(rows, block[1])
        saved = self.kernel.layout.saved_register_bytes
        threads["registers"] = self._unset(saved * threads.size) + saved * index
        return self._keep(threads)

    def _place_variables(self, parameters: int, dynamic_shared: int) -> ctypes.Array[Region]:
        layout = self.kernel.layout
        regions, dynamic = [Region()], None
        for slot, variable in enumerate(layout.variables, start=1):
            address = slot_address(slot, VARIABLE_SHIFT)
            if slot <= layout.parameter_count:
                region = Region(address, variable.size, Rights.PARAM | Rights.GLOBAL, parameters)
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
        if variable.space == "shared":
            return Region(address, size, rights, self._unset(size))
        # A callee reaches its parameters through local addresses too.
        return Region(address, size, rights | Rights.LOCAL, self._unset(size * self._threads), size)


def _loop_limit() -> int:
    text = os.environ.get("GPUOPS_LOOP_LIMIT") or str(_DEFAULT_LOOP_LIMIT)
    if not (text.isdecimal() and 0 < int(text) < 1 << 64):
        raise UsageError(f"GPUOPS_LOOP_LIMIT must be a positive whole number, not {text!r}")
    return int(text)
