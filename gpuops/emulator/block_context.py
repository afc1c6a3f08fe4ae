"""What a resident block holds: its threads, its scratch memory, and its part of the launch."""

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.codegen.shared_window import variable_address
from gpuops.emulator.native import buffers
from gpuops.emulator.native.abi import (
    PAGE_BYTES,
    VARIABLE_SHIFT,
    WARP_SIZE,
    WIDEST_ACCESS,
    Cluster,
    Launch,
    Region,
    Rights,
    Thread,
)
from gpuops.emulator.native.async_abi import AsyncUnits
from gpuops.emulator.options import Extents
from gpuops.emulator.ptx.syntax import Variable
from gpuops.emulator.sanitizer.causality import KNOWLEDGE_ENTRIES
from gpuops.emulator.sanitizer.state import Knowledge, SanitizerState, VectorClocks

_UNSET_BYTE = 0xFF  # NaN in every float format
_THREAD = np.dtype(Thread)
_SHARED_RIGHTS = int(Rights.SHARED | Rights.CLUSTER | Rights.WRITE)
_PEER_RIGHTS = int(Rights.CLUSTER | Rights.WRITE)
# The fields of the running block, in a launch and then in a sanitized one.
_OWN_BYTES = (
    range(Launch.index_x.offset, Launch.thread_count.offset),
    range(SanitizerState.block.offset, SanitizerState.last_node.offset),
)


class BlockContext:
    """It serves one block after another. A new one is the launch's running one."""

    def __init__(
        self, layout: Layout, launch: Launch, block: Extents, common: Sequence[Region | None]
    ) -> None:
        """`common` has, by slot, the regions that all blocks share."""
        self._layout, self._launch, self._threads = layout, launch, math.prod(block)
        self._memory: list[NDArray[np.generic]] = []
        self._saved: list[bytes] = []
        self.loops_left = launch.loop_limit
        self.variables = self._place_variables(common)
        launch.variables, launch.variable_count = (
            ctypes.addressof(self.variables),
            len(self.variables),
        )
        launch.threads = self.threads = self._make_threads(block)
        if layout.has_async_units:
            launch.async_units = self._keep(np.empty(ctypes.sizeof(AsyncUnits), np.uint8))
        self.cluster = Cluster()  # for when it is the first block of one
        launch.cluster, self.cluster.threads[0] = ctypes.addressof(self.cluster), self.threads

    def take_own_clocks(self) -> None:
        """The first context borrows those that every launch reuses."""
        if isinstance(state := self._launch, SanitizerState):
            size = ctypes.sizeof(VectorClocks) + KNOWLEDGE_ENTRIES * ctypes.sizeof(Knowledge)
            state.clocks = self._keep(np.frombuffer(buffers.reserve(size), np.uint8))
            state.knowledge, state.knowing_warps = state.clocks + ctypes.sizeof(VectorClocks), 0

    def save(self) -> None:
        start, parts = ctypes.addressof(self._launch), _OWN_BYTES[: 1 + self._launch.is_sanitized]
        self._saved = [ctypes.string_at(start + part.start, len(part)) for part in parts]

    def restore(self) -> None:
        for part, saved in zip(_OWN_BYTES, self._saved, strict=False):
            ctypes.memmove(ctypes.addressof(self._launch) + part.start, saved, len(part))

    def map_cluster(self, members: Sequence["BlockContext"]) -> None:
        """After its own slots come as many for each rank, with that block's shared variables."""
        count = len(self._layout.variables) + 1
        for rank, member in enumerate(members):
            shift = (rank + 1) * count << VARIABLE_SHIFT
            for slot in member._shared_slots():
                if member is self:  # so that all the blocks have one name for its bytes
                    self.variables[slot].alias_shift = shift
                    continue
                self.variables[(rank + 1) * count + slot] = member.variables[slot]
                region = self.variables[(rank + 1) * count + slot]
                region.address, region.origin = region.address + shift, region.origin + shift
                region.rights = region.alias_shift = 0

    def open_to(self, members: Sequence["BlockContext"], is_open: bool) -> None:
        """Its shared memory is there for the others only between its start and its end."""
        first = (members.index(self) + 1) * (len(self._layout.variables) + 1)
        for slot in self._shared_slots() if len(members) > 1 else ():
            for member in members:
                member.variables[first + slot].rights = (
                    _PEER_RIGHTS * is_open * (member is not self)
                )

    def _shared_slots(self) -> list[int]:
        numbered = enumerate(self._layout.variables, start=1)
        return [slot for slot, variable in numbered if variable.space == "shared"]

    def _keep(self, array: NDArray[np.generic]) -> int:
        self._memory.append(array)
        return buffers.address_of(array)

    def _unset(self, size: int) -> int:
        return self._keep(np.full(size, _UNSET_BYTE, np.uint8))

    def _make_threads(self, block: Extents) -> int:
        memory = _fresh_threads(block).copy()
        if size := self._layout.register_file_bytes:
            threads = memory.view(_THREAD)
            threads["registers"] = self._unset(size * threads.size) + size * threads["index"]
        return self._keep(memory)

    def _place_variables(self, common: Sequence[Region | None]) -> ctypes.Array[Region]:
        variables, launch = self._layout.variables, self._launch
        regions, dynamic = [Region()], None
        for slot, (variable, region) in enumerate(zip(variables, common, strict=True), start=1):
            if region is None:
                address = variable_address(variables, variable, slot)
                if variable.size:
                    region = self._scratch(variable, address, variable.size)
                else:  # every `extern __shared__` array names the same memory
                    dynamic = dynamic or self._scratch(variable, address, launch.dynamic_shared)
                    region = dynamic
            regions.append(region)
        windows = launch.cluster_size + 1 if launch.cluster_size > 1 else 1
        return (Region * (len(regions) * windows))(*regions)

    def _scratch(self, variable: Variable, address: int, size: int) -> Region:
        is_shared = variable.space == "shared"
        span = (size if is_shared else size * self._threads) + WIDEST_ACCESS
        host = self._unset(span * (1 + self._launch.is_sanitized))  # its init mask follows it
        region = Region(address, size, _SHARED_RIGHTS, host, origin=address, init_mask=span)
        if is_shared:
            region.pages = self._keep(np.zeros(size // PAGE_BYTES + 1, np.uint64))
        else:
            # A callee reaches its parameters through local addresses too.
            region.rights = Rights[variable.space.upper()] | Rights.WRITE | Rights.LOCAL
            region.thread_stride, region.all_written = size, variable.space == "param"
        return region


@lru_cache(maxsize=16)
def _fresh_threads(block: Extents) -> NDArray[np.uint8]:
    """Lanes past the end of the block stay in state 0, which is DONE."""
    threads = np.zeros(-(-math.prod(block) // WARP_SIZE) * WARP_SIZE, _THREAD)
    threads["index"] = index = np.arange(threads.size)
    rows, threads["x"] = np.divmod(index, block[0])
    threads["z"], threads["y"] = np.divmod(rows, block[1])
    return threads.view(np.uint8)  # which copies faster
