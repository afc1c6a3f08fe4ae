"""Which store last wrote each byte of a kernel's arguments, read from the shadow of a launch."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuops.ambient import Ambient
from gpuops.emulator.native import abi, buffers
from gpuops.emulator.native.sites import SITE_MASK, SITE_SHIFT, WRITES
from gpuops.emulator.ptx.syntax import Location
from gpuops.emulator.sanitizer.state import Page, SanitizerState, ShadowCell

_MAX_BYTES = 16 << 20  # of an argument, whose record takes five times as much


class Store(NamedTuple):
    entry: str  # the symbol of its kernel
    location: Location


class _Written(NamedTuple):
    label: str
    contents: bytes
    stores: NDArray[np.int32]  # for each byte, a position among the log's stores, or -1


class StoreLog:
    """Memory is known by what it holds, since a launcher may free it or return a copy of it."""

    def __init__(self) -> None:
        self._stores: list[Store] = []
        self._memory: dict[tuple[int, int], _Written] = {}  # the latest last

    def writer_of(self, contents: bytes, offset: int) -> Store | None:
        """Of one byte of the memory that ended up with those contents."""
        same = (found for found in reversed(self._memory.values()) if found.contents == contents)
        return self._first(found.stores[offset : offset + 1] for found in same)

    def writer_to(self, label: str) -> Store | None:
        return self._first(found.stores for found in self._memory.values() if found.label == label)

    def _first(self, candidates: Iterator[NDArray[np.int32]]) -> Store | None:
        known = (self._stores[number] for some in candidates for number in some[some >= 0][:1])
        return next(known, None)

    def read(self, state: SanitizerState, execution: Any) -> None:
        """While the launch still has its shadow."""
        first, layout, arguments = len(self._stores), execution.kernel.layout, execution.arguments
        entry = layout.variables[0].owner if arguments else ""  # its parameters come first
        self._stores += (Store(entry, site.location) for site in layout.sites)
        for pointer in {int.from_bytes(argument[:8], "little") for argument in arguments}:
            region = abi.region_at(state, pointer)
            if pointer < abi.VARIABLES_END or not 0 < region.size <= _MAX_BYTES:
                continue
            if (own := _sites_by_byte(state, region)).max() >= 0:
                earlier = self._memory.pop((region.host, region.size), None)
                self._memory[region.host, region.size] = _Written(
                    buffers.LABELS.get(pointer >> abi.BUFFER_SHIFT, ""),
                    ctypes.string_at(region.host, region.size),
                    np.where(own >= 0, own + first, earlier.stores if earlier else -1),
                )


def _sites_by_byte(state: SanitizerState, region: abi.Region) -> NDArray[np.int32]:
    first, lead = divmod(region.address - region.origin, abi.PAGE_BYTES)
    count = -(-(lead + region.size) // abi.PAGE_BYTES)
    directory = buffers.host_bytes(region.pages + 8 * first, 8 * count).view(np.uint64)
    sites = np.full((count, abi.PAGE_BYTES), -1, np.int32)
    for number in np.flatnonzero(directory):
        start = state.arena + int(directory[number])
        if not (page := Page.from_address(start)).is_backed_up:  # it was only read
            continue
        size = abi.PAGE_BYTES // page.granule * ctypes.sizeof(ShadowCell)
        cells = buffers.host_bytes(start + ctypes.sizeof(Page), size).view(np.dtype(ShadowCell))
        for stamps in (cells[name] for name in cells.dtype.names or ()):  # atomics come last
            writes = np.repeat(stamps & WRITES != 0, page.granule)
            sites[number, writes] = np.repeat(stamps >> SITE_SHIFT & SITE_MASK, page.granule)[
                writes
            ]
    return sites.reshape(-1)[lead : lead + region.size]


store_log = Ambient[StoreLog | None]("store log", None)
