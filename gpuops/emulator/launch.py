"""Lays out a launch, and runs its blocks."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuops.emulator.block_context import BlockContext
from gpuops.emulator.codegen.jit import NativeKernel
from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.cores import core_count, run_together
from gpuops.emulator.dispatch import Dispatcher, Numbers, arranged, order_table
from gpuops.emulator.native import buffers
from gpuops.emulator.native.abi import (
    BUFFER_SHIFT,
    VARIABLE_SHIFT,
    VARIABLE_SLOTS,
    WARP_SIZE,
    Launch,
    Region,
    Rights,
    Thread,
    slot_address,
)
from gpuops.emulator.options import Extents
from gpuops.emulator.ptx.rewriting import GRID_WORKSPACE
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.schedules import IN_ORDER, Schedule
from gpuops.emulator.targets import Target, too_large_to_cooperate
from gpuops.errors import KernelFault, UsageError

NO_LIMIT = 1 << 62

# A launch's work is in passes through its kernel's native code, or in bytes of that.
_FEWEST_THREADS = 1 << 12
_LOOP_BYTES = 256  # what an iteration counts as
_PASSES_TO_OPTIMISE = 3 << 20  # about where the compile is repaid
_LAUNCHES_IF_RECURRING = 8
_MOST_OPTIMISED_BYTES = 1 << 16
_BYTES_TO_SPREAD = 1 << 27  # some milliseconds

_PARAMETER_RIGHTS = int(Rights.PARAM | Rights.GLOBAL)
_PYTHON_FUNCTIONS = [
    ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    for name in ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
]


class LaunchRequest(NamedTuple):
    grid: Extents
    block: Extents
    cluster: Extents
    arguments: Sequence[bytes]
    dynamic_shared: int
    chosen: Numbers  # the clusters that run, which are blocks unless the kernel declares some
    schedule: Schedule
    max_loops: int
    loop_limit: int
    patience: float
    is_likely_to_recur: bool
    registers: Callable[[], int]  # of a thread. It takes the assembler, so few launches ask.


class Execution:
    """One run of a launch. It owns all the memory that its ABI structs point to."""

    def __init__(
        self,
        target: Target,
        kernel: NativeKernel,
        globals: Mapping[str, buffers.GlobalBuffer],
        request: LaunchRequest,
        launch: Launch,
    ) -> None:
        self.kernel, self.globals, self.arguments = kernel, globals, request.arguments
        self.launch, self._target, self._request = launch, target, request
        self.failed: Thread | None = None
        self._others: list[Execution] = []  # on other cores; `launch` may point into one of them
        self._parameters = np.frombuffer(bytearray().join(request.arguments), np.uint8)
        self.counters = np.zeros(kernel.counter_map.size, np.uint64)
        launch.counters = buffers.address_of(self.counters)
        launch.grid_x, launch.grid_y, launch.grid_z = request.grid
        launch.block_x, launch.block_y, launch.block_z = request.block
        launch.cluster_x, launch.cluster_y, launch.cluster_z = request.cluster
        launch.thread_count, launch.cluster_size = map(math.prod, (request.block, request.cluster))
        launch.buffers = ctypes.addressof(buffers.TABLE)
        launch.descriptors = ctypes.addressof(kernel.descriptors)
        launch.parameters = buffers.address_of(self._parameters)
        launch.dynamic_shared = request.dynamic_shared
        launch.matrix_instructions = kernel.matrix_program.address(target.capability)
        launch.has_flags = kernel.layout.has_flags
        launch.loop_limit = request.loop_limit
        launch.max_loops = launch.max_loops or request.max_loops
        launch.save_thread, launch.restore_thread, launch.check_signals = _PYTHON_FUNCTIONS
        self._set_schedule(request.schedule)
        self._check()
        if kernel.layout.syncs_grid:
            globals[GRID_WORKSPACE.name].bytes[:] = 0
        self.common_regions = self._common_regions()
        context = partial(BlockContext, kernel.layout, launch, request.block, self.common_regions)
        self._dispatcher = Dispatcher(launch, kernel.address, context, request.patience)

    @property
    def block_count(self) -> int:
        return len(self._request.chosen) * int(self.launch.cluster_size)

    @property
    def crowding(self) -> float:
        """The largest share of the target's room that waiting blocks have held."""
        waiting = self._dispatcher.most_waiting
        return waiting and waiting / self._max_resident_blocks()

    @property
    def longest_wait(self) -> int:
        return self._dispatcher.longest_wait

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

    def run(self, after_turn: Callable[[], None] | None = None) -> None:
        """Runs up to the first thread that fails."""
        order = arranged(self._request.chosen, self._request.schedule.blocks)
        if after_turn or not self._may_speed_up():
            self.run_blocks(order, after_turn)
        elif self.run_blocks(order[:1]):
            self._run_at_speed(order[1:])

    def run_blocks(self, numbers: Numbers, after_turn: Callable[[], None] | None = None) -> bool:
        if failed := self._dispatcher.run(numbers, self._has_room, after_turn):
            self.failed = Thread.from_buffer_copy(Thread.from_address(failed))
        return not failed

    def cancel(self) -> None:
        """From another thread."""
        self.launch.max_loops = 0
        self._dispatcher.is_cancelled = True

    def _may_speed_up(self) -> bool:
        return (
            self.block_count * self.launch.thread_count >= _FEWEST_THREADS
            and self.kernel.layout.has_independent_blocks
            and self.launch.cluster_size == 1
            and self._request.schedule == IN_ORDER
        )

    def _run_at_speed(self, order: Numbers) -> None:
        """The first block's loops tell the work. No clock does, so a launch always runs alike."""
        launch, size = self.launch, self.kernel.code_bytes
        passes = (launch.thread_count + launch.loops * _LOOP_BYTES / size) * len(order)
        launches = _LAUNCHES_IF_RECURRING if self._request.is_likely_to_recur else 1
        optimises = passes * launches >= _PASSES_TO_OPTIMISE and size <= _MOST_OPTIMISED_BYTES
        is_spread = passes * size >= _BYTES_TO_SPREAD and not (launch.is_sanitized or launch.moves)
        executions = [self]
        for _ in range(1, min(core_count(), len(order)) if is_spread else 1):
            parts = self._target, self.kernel, self.globals, self._request
            executions.append(Execution(*parts, Launch()))
        for execution in executions if optimises else ():
            execution._dispatcher.kernel = self.kernel.optimised_address(bool(launch.is_sanitized))
            execution.launch.runs_whole_blocks = not self.kernel.layout.waits
        if len(executions) == 1:
            self.run_blocks(order)
        elif culprit := run_together(executions, order):
            self.launch, self.failed, self._others = culprit.launch, culprit.failed, executions[1:]
        else:
            launch.loops = sum(execution.launch.loops for execution in executions)
        for execution in executions[1:]:
            self.counters += execution.counters

    def _set_schedule(self, schedule: Schedule) -> None:
        launch, warps = self.launch, -(-self.launch.thread_count // WARP_SIZE)
        ctypes.memmove(launch.warp_order, order_table(warps, schedule.warps), warps)
        ctypes.memmove(launch.lane_order, order_table(WARP_SIZE, schedule.lanes), WARP_SIZE)
        launch.are_ranks_reversed = schedule.blocks != "forward"

    def _max_resident_blocks(self) -> int:
        shared = self.kernel.layout.scratch_bytes[0] + self._request.dynamic_shared
        threads, registers = self.launch.thread_count, self._request.registers()
        return self._target.max_resident_blocks(threads, registers, shared)

    def _has_room(self, blocks: int) -> bool:
        return blocks <= self._target.multiprocessors or blocks <= self._max_resident_blocks()

    def _check(self) -> None:
        layout, request = self.kernel.layout, self._request
        if (given := list(map(len, self.arguments))) != (expected := layout.parameter_sizes):
            raise UsageError(f"the kernel takes arguments of {expected} bytes, not {given}")
        shared = layout.scratch_bytes[0] + request.dynamic_shared
        _require_within("shared", shared, self._target.max_shared_bytes)
        size = self.launch.cluster_size
        if size > 1 and len(layout.variables) >= (most := VARIABLE_SLOTS // (size + 1)):
            raise UnsupportedPtx(
                f"in clusters of {size}, a kernel can have {most - 1} parameters and variables"
            )
        if layout.syncs_grid and not self._has_room(blocks := math.prod(request.grid)):
            raise too_large_to_cooperate(blocks, self._max_resident_blocks(), self._target.gpu)

    def _common_regions(self) -> list[Region | None]:
        layout, parameters = self.kernel.layout, self.launch.parameters
        regions: list[Region | None] = []
        for slot, variable in enumerate(layout.variables, start=1):
            region = None
            if slot <= layout.parameter_count:
                address = slot_address(slot, VARIABLE_SHIFT)
                region = Region(address, variable.size, _PARAMETER_RIGHTS, parameters)
                parameters += variable.size
            elif variable.space in ("global", "const"):
                region = buffers.TABLE[self.globals[variable.name].address >> BUFFER_SHIFT]
            regions.append(region)
        return regions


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
