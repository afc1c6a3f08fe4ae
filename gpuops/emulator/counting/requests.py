"""Gathers single accesses into warp requests, and works out what each costs the hardware."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.native import abi, buffers
from gpuops.emulator.native.abi import BUFFER_SHIFT, WARP_SIZE, Rights
from gpuops.emulator.ptx.syntax import Location

SECTOR_BYTES = 32
_BANKS, _BANK_BYTES = 32, 4

# An actor is a site's number, above a thread's number in the launch.
ENTRY = np.dtype([("actor", np.int64), ("trip", np.int64), ("address", np.int64)])
SITE_SHIFT = 44

_IDLE = -1  # the address of a lane that takes no part; dividing it leaves it as it is
_SHARED = 0  # in place of a buffer's slot
_REQUESTS_AT_ONCE = 1 << 14

Addresses = NDArray[np.int64]  # a row for each request, and a column for each lane


class GlobalAccess(NamedTuple):
    """All that one instruction did to one buffer."""

    location: Location
    buffer: int  # its slot
    width: int
    writes: bool
    requests: int
    needed: int  # bytes; those that several lanes of a request name count once
    touched: int  # the bytes of the sectors that hold them


class SharedAccess(NamedTuple):
    """All that one instruction did to shared memory."""

    location: Location
    width: int
    writes: bool
    requests: int
    passes: int  # through the banks
    ways: int  # of the worst conflict, and 1 if there is none


class Tally:
    def __init__(self, layout: Layout) -> None:
        self._sites = layout.sites
        self._is_shared = np.array([False, *(var.space == "shared" for var in layout.variables)])
        self._sums: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, entries: NDArray[np.void]) -> None:
        """Takes the entries of whole blocks."""
        slots = (entries["address"] >> abi.VARIABLE_SHIFT).clip(max=len(self._is_shared) - 1)
        is_buffer = entries["address"] >= abi.VARIABLES_END
        entries = entries.compress(is_buffer | self._is_shared[slots])
        for number, slot, addresses in _requests(entries):
            site, sums = self._sites[number], self._sums[number, slot]
            sums[0] += len(addresses)
            if slot == _SHARED:
                ways = _conflict_ways(addresses, site.size, site.writes)
                sums[1] += int(ways.sum())
                sums[2] = max(sums[2], int(ways.max()))
            else:
                addresses.sort()
                sums[1] += int(_is_new(addresses).sum()) * site.size
                sums[2] += int(_is_new(addresses // SECTOR_BYTES).sum()) * SECTOR_BYTES

    def accesses(self) -> Iterator[GlobalAccess | SharedAccess]:
        for (number, slot), sums in sorted(self._sums.items()):
            site = self._sites[number]
            if slot == _SHARED:
                yield SharedAccess(site.location, site.size, site.writes, *sums)
            elif buffers.TABLE[slot].rights & Rights.GLOBAL:  # not a pointer to a constant
                yield GlobalAccess(site.location, slot, site.size, site.writes, *sums)


def _requests(entries: NDArray[np.void]) -> Iterator[tuple[int, int, Addresses]]:
    """The requests of each site and buffer. One that spans two buffers is a request to each."""
    if not entries.size:
        return
    places = entries["actor"] >> SITE_SHIFT << SITE_SHIFT | entries["address"] >> BUFFER_SHIFT
    order = np.lexsort([entries["trip"], entries["actor"] // WARP_SIZE, places])
    entries, places = entries.take(order), places[order]
    warps, lanes = entries["actor"] // WARP_SIZE, entries["actor"] & WARP_SIZE - 1
    new_place = _changes(places)
    new_request = new_place | _changes(warps) | _changes(entries["trip"])
    request = np.cumsum(new_request) - 1
    new_place[np.flatnonzero(new_request)[::_REQUESTS_AT_ONCE]] = True
    bounds = [*np.flatnonzero(new_place), len(request)]
    for part in map(slice, bounds, bounds[1:]):
        rows = request[part] - request[part.start]
        table = np.full((rows[-1] + 1, WARP_SIZE), _IDLE, np.int64)
        table[rows, lanes[part]] = entries["address"][part]
        number, slot = divmod(int(places[part.start]), 1 << SITE_SHIFT)
        yield number, slot, table


def _changes(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _is_new(rising: Addresses) -> NDArray[np.bool_]:
    """Marks the first of each value in a row, apart from idle lanes."""
    return np.asarray(np.diff(rising, prepend=_IDLE) != 0)


def _conflict_ways(addresses: Addresses, width: int, writes: bool) -> NDArray[np.intp]:
    """For each phase of each request, the most words that it needs from one bank.

    A phase returns 128 bytes, so it serves a half warp of 8-byte accesses, or a quarter warp of
    16-byte ones. It serves twice as many lanes if they all load in pairs from the same address,
    each with the lane whose number differs in bit 0, or each with the one that differs in bit 1.
    """
    unit = max(width, _BANK_BYTES)
    lanes = _BANKS * _BANK_BYTES // unit  # also the number of units that go once round the banks
    paired = np.zeros(len(addresses), bool)
    if lanes < WARP_SIZE and not writes:
        for bit in (1, 2):
            others = addresses[:, np.arange(WARP_SIZE) ^ bit]
            paired |= ((addresses == others) | (np.minimum(addresses, others) == _IDLE)).all(axis=1)
    ways = []
    for chosen, together in ((~paired, lanes), (paired, 2 * lanes)):
        units = np.sort(addresses[chosen].reshape(-1, together) // unit)
        banks = np.arange(len(units))[:, None] * lanes + units % lanes
        depths = np.bincount(banks[_is_new(units)], minlength=len(units) * lanes)
        ways.append(depths.reshape(-1, lanes).max(axis=1))
    return np.concatenate(ways)
