"""The sanitizer's state: the ABI structs that Python and generated code share."""

import ctypes
from enum import IntEnum

from gpuops.emulator.native.abi import BARRIERS, PAGE_BYTES, WARP_SIZE, Launch, words
from gpuops.emulator.native.sites import MemoryScope

WARPS = 32  # in the largest block
RECENT_JOINS, SEEN_FLAGS = 64, 4
_BY_SCOPE = ctypes.c_uint64 * len(MemoryScope)


class Hazard(IntEnum):
    NONE = 0
    RACE = 1
    UNINITIALISED = 2
    INACTIVE_LANE = 3
    UNFENCED = 4  # a write, then a read through the async proxy
    OVERWRITTEN = 5  # a write while an asynchronous read goes on


class Undefined(IntEnum):
    """The kinds of undefined value. Each is counted and poisoned apart from the other."""

    WHOLE = 0
    PADDING = 1  # the unwritten part of a load that has a written part too


class SanitizerState(Launch):
    """A launch under the sanitizer. Time passes only when threads synchronise."""

    _fields_ = (
        *words("racecheck initcheck is_sampled"),
        *words("is_triton"),
        *words("trusts_relaxed_reads"),
        *words("time turns turn_count turn_start"),  # a Turn for each so far
        # Of the block that is running, up to `last_node`.
        *words("block phase"),  # its linear number, and how many barriers it has passed
        *words("first_turn block_start cluster_start barrier_time partial_sync_time clocks"),
        *words("knowledge knowing_warps news_for_warps news_for_block"),
        # Of the graph in causality.py.
        *words("last_node barrier_fact barrier_fact_time search search_root search_at"),
        ("recent_joins", ctypes.c_uint64 * RECENT_JOINS),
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
        *words("lacks_acquire"),
        *words("excuses"),  # null, or the table of excuses.py
    )


def is_replay(launch: int) -> bool:
    state = SanitizerState.from_address(launch)  # only a Launch, unless it is sanitized
    return bool(state.is_sanitized and state.poison_count)


class Page(ctypes.Structure):
    """Shadow cells follow it: one for each granule, as wide as the narrowest access so far."""

    _fields_ = (*words("entry previous granule is_backed_up flags"),)


class ShadowCell(ctypes.Structure):
    """The stamps of the last plain or volatile write, and of two reads or atomics since then."""

    _fields_ = (*words("written first latest"),)


class Backup(ctypes.Structure):
    """A page of global memory as it was before the launch wrote to it."""

    _fields_ = (
        *words("host init_mask_host size"),  # less than a page at the ends of a buffer
        ("data", ctypes.c_uint8 * PAGE_BYTES),
        ("init_mask", ctypes.c_uint8 * PAGE_BYTES),
    )


class Turn(ctypes.Structure):
    """A block runs from `start` until the next turn's. Most blocks need only one."""

    _fields_ = (
        *words("start number first_turn"),
        *words("block_start cluster_start"),  # times, which also serve as their names
        *words("known"),  # in a first turn: the block's table of KnownUntil, in the arena
    )


class KnowledgeNode(ctypes.Structure):
    """Two others, and a fact: the accesses of a block, a warp or a thread `until` some time."""

    _fields_ = (*words("left right first_turn about until"), *words("previous time search"))


class KnownUntil(ctypes.Structure):
    _fields_ = (*words("search until"),)


class Knowledge(ctypes.Structure):
    """A thread's nodes."""

    _fields_ = (
        *words("acquired"),
        ("observed", _BY_SCOPE),  # what it would have acquired after a fence
        ("fenced", _BY_SCOPE),  # what its strong writes release
        ("seen", ctypes.c_uint64 * SEEN_FLAGS),  # a digest of what some flags last told it
    )


class Flag(ctypes.Structure):
    """A word that strong accesses share."""

    _fields_ = (
        ("released", _BY_SCOPE),
        *words("block_start cluster_start"),  # of the last writer, whom the narrow scopes are for
        *words("observer time"),  # the stamp of the last strong read, and when it was last used
    )


class WarHazard(ctypes.Structure):
    """Write-after-read: a byte changed after an unordered read. A replay poisons that read."""

    _fields_ = (
        *words("key phase writer writer_block"),
        *words("synced synced_time"),  # threads whose reads before then came first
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
    )
