"""The sanitizer's memory, which Python and generated code share."""

import ctypes
from enum import IntEnum

from gpuops.emulator.native.abi import PAGE_BYTES, WARP_SIZE, Launch, words

WAR_TABLE_BITS = 14
WARPS = 32  # in the largest block


class Hazard(IntEnum):
    NONE = 0
    RACE = 1
    UNINITIALISED = 2
    INACTIVE_LANE = 3


class Undefined(IntEnum):
    """The sorts of suspect value. Each is counted and garbled apart from the other."""

    WHOLE = 0
    PADDING = 1  # the unwritten part of a load that has a written part too


class SanitizerState(Launch):
    """A launch under the sanitizer. Time passes only when threads synchronise."""

    _fields_ = (
        *words("racecheck initcheck is_sampled"),
        *words("time block_start barrier_time fence_time acquired clocks"),
        *words("block phase"),  # its linear number, and how many barriers it has passed
        *words("blocks block_count"),  # a BlockInfo for each that has started
        *words("arena bottom top"),  # pages fill it from the bottom, and backups from the top
        *words("last_page granule cost max_cost"),
        # The last write, which is judged once its value is in memory.
        *words("pending pending_address pending_size pending_host pending_cells pending_region"),
        ("overwritten", ctypes.c_uint64 * 2),
        ("unwritten", ctypes.c_uint64 * 2),
        *words("war_table war_from war_to"),  # and the span of the readers' blocks
        ("undefined_counts", ctypes.c_uint64 * len(Undefined)),
        *words("poison_kind poison_count pattern"),  # a replay poisons the first undefined_counts
        ("poisoned", ctypes.c_uint64 * 2),
        # The race that stopped the launch, or else the last suspect that was garbled.
        *words("hazard address stamp stamp_block other other_block"),
    )


def is_replay(launch: int) -> bool:
    return bool(
        Launch.from_address(launch).is_sanitized
        and SanitizerState.from_address(launch).poison_count
    )


class Page(ctypes.Structure):
    """Cells follow it: one for each granule, which is as wide as the narrowest access so far."""

    _fields_ = (*words("entry previous granule is_backed_up"),)


class ShadowCell(ctypes.Structure):
    """The stamps of the last plain write, and of two reads or atomics since then."""

    _fields_ = (*words("written first latest"),)


class Backup(ctypes.Structure):
    """A page of global memory as it was before the launch wrote to it."""

    _fields_ = (
        *words("host init_mask_host"),
        ("data", ctypes.c_uint8 * PAGE_BYTES),
        ("init_mask", ctypes.c_uint8 * PAGE_BYTES),
    )


class BlockInfo(ctypes.Structure):
    _fields_ = (*words("start number fences"),)  # Fences of device scope, by offset in the arena


class WarHazard(ctypes.Structure):
    """A byte that a write changed after an unordered read. A replay poisons that read."""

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
    """Accesses before these times are in the past of a warp or a thread.

    Two of the tables have a half for writes, and then one for reads.
    """

    _fields_ = (
        ("own_warp", ctypes.c_uint64 * (2 * WARPS)),
        ("warps", ctypes.c_uint64 * (WARPS * WARPS)),
        ("lanes", ctypes.c_uint64 * (2 * WARPS * WARP_SIZE * WARP_SIZE)),
        ("acquired", ctypes.c_uint64 * (WARPS * WARP_SIZE)),
        ("fences", Fences),  # of any scope
    )
