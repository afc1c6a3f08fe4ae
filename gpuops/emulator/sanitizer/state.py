"""The sanitizer's state: the ABI structs that Python and generated code share."""

import ctypes
from enum import IntEnum

from gpuops.emulator.native.abi import BARRIERS, PAGE_BYTES, WARP_SIZE, Launch, words

WARPS = 32  # in the largest block


class Hazard(IntEnum):
    NONE = 0
    RACE = 1
    UNINITIALISED = 2
    INACTIVE_LANE = 3


class Undefined(IntEnum):
    """The kinds of undefined value. Each is counted and poisoned apart from the other."""

    WHOLE = 0
    PADDING = 1  # the unwritten part of a load that has a written part too


class SanitizerState(Launch):
    """A launch under the sanitizer. Time passes only when threads synchronise."""

    _fields_ = (
        *words("racecheck initcheck is_sampled"),
        *words("is_triton"),
        *words("time block_start barrier_time fence_time acquired clocks"),
        *words("block phase"),  # its linear number, and how many barriers it has passed
        *words("blocks block_count"),  # a BlockInfo for each that has started
        *words("arena bottom top"),  # pages fill it from the bottom, and backups from the top
        *words("last_page granule cost max_cost"),
        # The last write, which is checked once its value is in memory.
        *words("pending pending_address pending_size pending_host pending_cells pending_region"),
        ("overwritten", ctypes.c_uint64 * 2),
        ("unwritten", ctypes.c_uint64 * 2),
        *words("war_table war_from war_to"),  # and the span of the readers' blocks
        ("undefined_counts", ctypes.c_uint64 * len(Undefined)),
        *words("poison_kind poison_count pattern"),  # a replay poisons a kind's first values
        ("poisoned", ctypes.c_uint64 * 2),  # what a poisoned load reads in place of memory
        # The race that stopped the launch, or else the last value that was poisoned.
        *words("hazard address stamp stamp_block other other_block"),
    )


def is_replay(launch: int) -> bool:
    state = SanitizerState.from_address(launch)  # only a Launch, unless it is sanitized
    return bool(state.is_sanitized and state.poison_count)


class Page(ctypes.Structure):
    """Shadow cells follow it: one for each granule, as wide as the narrowest access so far."""

    _fields_ = (*words("entry previous granule is_backed_up"),)


class ShadowCell(ctypes.Structure):
    """The stamps of the last plain write, and of two reads or atomics since then."""

    _fields_ = (*words("written first latest"),)


class Backup(ctypes.Structure):
    """A page of global memory as it was before the launch wrote to it."""

    _fields_ = (
        *words("host init_mask_host size"),  # less than a page at the ends of a buffer
        ("data", ctypes.c_uint8 * PAGE_BYTES),
        ("init_mask", ctypes.c_uint8 * PAGE_BYTES),
    )


class BlockInfo(ctypes.Structure):
    _fields_ = (*words("start number fences"),)  # Fences of device scope, by offset in the arena


class WarHazard(ctypes.Structure):
    """Write-after-read: a byte changed after an unordered read. A replay poisons that read."""

    _fields_ = (
        *words("key phase writer writer_block"),
        *words("synced synced_time"),  # threads whose reads before then came first
    )


class Fences(ctypes.Structure):
    """Accesses before these times lie behind a fence."""

    _fields_ = (
        *words("block"),
        ("warps", ctypes.c_uint64 * WARPS),
        ("threads", ctypes.c_uint64 * (WARPS * WARP_SIZE)),
    )


class VectorClocks(ctypes.Structure):
    """Accesses before these times happen before what a warp or a thread does next.

    Two of the tables have a side for writes, and then one for reads.
    """

    _fields_ = (
        ("own_warp", ctypes.c_uint64 * (2 * WARPS)),
        ("warps", ctypes.c_uint64 * (WARPS * WARPS)),
        ("lanes", ctypes.c_uint64 * (2 * WARPS * WARP_SIZE * WARP_SIZE)),
        ("arrivals", ctypes.c_uint64 * (BARRIERS * WARPS)),  # what each barrier will pass on
        ("acquired", ctypes.c_uint64 * (WARPS * WARP_SIZE)),
        ("fences", Fences),  # of any scope
    )
