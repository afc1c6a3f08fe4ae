"""Gives blocks their turns. One runs to its end unless it waits for another block.

It then stays resident while later ones start, for as long as the target has room. The blocks of a
cluster start and leave together, and a block of any other launch is a cluster of one.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.block_context import BlockContext
from gpuops.emulator.native.abi import Cluster, Launch, Suspension
from gpuops.emulator.native.buffers import address_of
from gpuops.emulator.native.linking import native
from gpuops.emulator.runtime import scheduler
from gpuops.emulator.sanitizer.shadow import shadow
from gpuops.emulator.sanitizer.state import SanitizerState
from gpuops.emulator.schedules import Order

_THREADS_PER_CALL = 1 << 14  # Python sees Ctrl-C between calls, and in long loops
_LOOPS_PER_TURN = 256  # about what a change of block costs
_LEAST_TURNS = 1 << 12  # before any patience runs out

Numbers = range | NDArray[np.uint64]  # of clusters, in the order in which they start


def arranged(numbers: Numbers, order: Order) -> Numbers:
    if order == "forward":
        return numbers
    if order == "reversed":
        return numbers[::-1] if isinstance(numbers, range) else numbers[::-1].copy()
    shuffled = np.random.default_rng([order, len(numbers)]).permutation(len(numbers))
    return shuffled.astype(np.uint64) if isinstance(numbers, range) else numbers[shuffled]


@lru_cache(maxsize=256)
def order_table(count: int, order: Order) -> bytes:
    return bytes(map(int, arranged(range(count), order)))


@dataclass
class _Resident:
    members: list[BlockContext]
    running: list[BlockContext] = field(default_factory=list)

    @property
    def cluster(self) -> Cluster:
        return self.members[0].cluster


class Dispatcher:
    def __init__(
        self, launch: Launch, kernel: int, new_context: Callable[[], BlockContext], patience: float
    ) -> None:
        self._launch, self._address, self.kernel = launch, ctypes.addressof(launch), kernel
        self._new_context, self._current = new_context, new_context()
        self._contexts = [self._current]  # the sanitizer has pointers into them to the end
        self._free = [_Resident([self._current])]
        self._waiting: deque[_Resident] = deque()
        self._idle_loops = 0  # since a block last started, ended or passed a barrier
        self._after_turn: Callable[[], None] | None = None
        self._patience, self._idle_turns = patience, 0  # since a block last started or ended
        self.is_cancelled = False
        self.most_waiting = 0  # blocks
        self.longest_wait = 0  # in rounds, which give each waiting block a turn

    def run(
        self, order: Numbers, has_room: Callable[[int], bool], after_turn: Callable[[], None] | None
    ) -> int:
        """The address of a thread that failed, or 0. Its block is then the running one."""
        self._after_turn, size = after_turn, self._launch.cluster_size
        stride = 1 if after_turn else _THREADS_PER_CALL // self._launch.thread_count
        position = 0
        while (position < len(order) or self._waiting) and not self.is_cancelled:
            resident_blocks = (len(self._waiting) + 1) * size
            if position == len(order) or not (self._free or has_room(resident_blocks)):
                failed = self._resume(self._next_waiting())
                self._idle_turns *= (len(self._waiting) + 1) * size >= resident_blocks
            elif size > 1:
                failed = self._resume(self._start_cluster(int(order[position])))
                position += 1
            else:
                failed = self._run_blocks(order[position : position + stride])
                position += self._launch.started_blocks
            if failed:
                return failed
        return 0

    def _next_waiting(self) -> _Resident:
        """In a chain of waits, the block that has just ended is what the latest one waits for."""
        count = len(self._waiting)
        self.most_waiting = max(self.most_waiting, count * self._launch.cluster_size)
        self.longest_wait = max(self.longest_wait, rounds := self._idle_turns // count)
        if rounds > self._patience and self._idle_turns > _LEAST_TURNS:
            self._idle_loops = self._launch.loop_limit
        self._idle_turns += 1
        return self._waiting.popleft() if self._idle_turns > 1 else self._waiting.pop()

    def _vacancy(self) -> _Resident:
        resident = self._free.pop() if self._free else _Resident([])
        while len(resident.members) < self._launch.cluster_size:
            self._current.save()
            self._current = self._new_context()
            self._current.take_own_clocks()
            self._contexts.append(self._current)
            resident.members.append(self._current)
        self._idle_loops = self._idle_turns = 0
        return resident

    def _switch_to(self, context: BlockContext) -> None:
        if context is not self._current:
            self._current.save()
            context.restore()
            self._current = context

    def _run_blocks(self, batch: Numbers) -> int:
        """Up to the first that gives way."""
        resident, launch = self._vacancy(), self._launch
        self._switch_to(resident.members[0])
        if isinstance(batch, range):
            batch = np.arange(batch.start, batch.stop, batch.step).view(np.uint64)
        run_blocks = native(scheduler.run_blocks)
        failed = run_blocks(self._address, self.kernel, address_of(batch), len(batch))
        if self._after_turn and not failed:
            self._after_turn()
        if launch.suspension:
            self._current.loops_left = max(launch.block_loops_end - launch.loops, 0)
            resident.running = [self._current]
        (self._waiting if launch.suspension else self._free).append(resident)
        return failed

    def _start_cluster(self, number: int) -> _Resident:
        resident, launch, start = self._vacancy(), self._launch, 0
        resident.running = list(resident.members)
        for rank, block in enumerate(_blocks_of_cluster(launch, number)):
            self._switch_to(context := resident.members[rank])
            context.map_cluster(resident.members)
            context.loops_left, resident.cluster.threads[rank] = launch.loop_limit, context.threads
            launch.cluster, launch.cluster_rank = ctypes.addressof(resident.cluster), rank
            resident.cluster.async_units[rank] = launch.async_units
            native(scheduler.start_block)(self._address, block)
            if isinstance(launch, SanitizerState):
                launch.cluster_start = start = start or launch.cluster_start
        if launch.are_ranks_reversed:
            resident.running.reverse()
        return resident

    def _resume(self, resident: _Resident) -> int:
        """A cluster goes on until it ends, or waits for a block outside it."""
        launch, polls = self._launch, 0
        while True:
            suspensions, stuck = [], 0
            phase, flag_reads = resident.cluster.phase, launch.flag_reads
            for context in list(resident.running):
                context.open_to(resident.members, True)
                stuck = self._take_turn(context)
                if stuck and launch.suspension != Suspension.AT_CLUSTER_BARRIER:
                    return stuck
                suspensions.append(launch.suspension)
                if not launch.suspension:
                    resident.running.remove(context)
                    context.open_to(resident.members, False)
            polls += launch.flag_reads != flag_reads  # a spin may have cluster barriers in it
            is_spinning = Suspension.FOR_ANY_BLOCK in suspensions or polls >= scheduler.PATIENCE
            if not resident.running or is_spinning:
                (self._waiting if resident.running else self._free).append(resident)
                return 0
            is_blocked = set(suspensions) == {Suspension.AT_CLUSTER_BARRIER}
            if is_blocked and resident.cluster.phase == phase and not resident.cluster.has_news:
                return stuck
            resident.cluster.has_news = False

    def _take_turn(self, context: BlockContext) -> int:
        launch, before = self._launch, self._launch.loops
        self._switch_to(context)
        allowed = min(context.loops_left, launch.loop_limit - self._idle_loops)
        launch.block_loops_end, launch.has_moved_on = before + max(allowed, 0), False
        launch.next_check = min(launch.next_check, launch.block_loops_end)
        if isinstance(launch, SanitizerState):
            shadow().make_room_for_a_turn(launch)
        stuck = native(scheduler.resume_block)(self._address, self.kernel)
        if not stuck or launch.suspension:
            if self._after_turn:
                self._after_turn()
            launch.loops += _LOOPS_PER_TURN
        spent = launch.loops - before
        context.loops_left -= spent
        is_idle = launch.suspension and not launch.has_moved_on
        self._idle_loops = self._idle_loops + spent if is_idle else 0
        return stuck


def _blocks_of_cluster(launch: Launch, number: int) -> Iterator[int]:
    """Their linear numbers in the grid, by rank."""
    grid: Sequence[int] = launch.grid_z, launch.grid_y, launch.grid_x
    shape = launch.cluster_z, launch.cluster_y, launch.cluster_x
    corner = np.multiply(np.unravel_index(number, np.floor_divide(grid, shape)), shape)
    for within in np.ndindex(shape):
        yield int(np.ravel_multi_index(corner + within, grid))
