"""What the asynchronous units share: how their routines fail, and their lists of transfers."""

import ctypes
from enum import IntEnum, auto

from gpuops.emulator.native.abi import Cluster, Launch, Struct, Thread
from gpuops.emulator.native.async_abi import MAX_TRANSFERS, AsyncUnits, Transfer, TransferQueue
from gpuops.emulator.native.ir import POINTER, Builder, Value, ValueLike
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.clusters import rank_of

MAX_COUNT = (1 << 20) - 1  # of an mbarrier's arrivals, and of its bytes
MISUSE = "misuse"  # the kind of a site whose thread holds a Misuse


class Misuse(IntEnum):
    STUCK_AT_MBARRIER = auto()
    NO_MBARRIER = auto()
    BAD_COUNT = auto()
    BAD_BYTE_COUNT = auto()
    EXTRA_ARRIVAL = auto()
    EXTRA_BYTES = auto()
    COMPLETES = auto()
    ABANDONED = auto()
    SPLIT_COPY = auto()
    BAD_MASK = auto()
    NULL_COPY = auto()
    BAD_SIZE = auto()
    MISALIGNED_COPY = auto()
    MISALIGNED_TILE = auto()
    MISALIGNED_BOX = auto()
    NEGATIVE_STORE = auto()
    MISPLACED_MAP = auto()
    BAD_MAP = auto()
    WRONG_RANK = auto()
    BAD_REDUCTION = auto()
    STUCK_FOR_REGISTERS = auto()
    WRONG_DIRECTION = auto()
    NO_ROOM = auto()


def units_of(launch: Value) -> Struct:
    return Struct(AsyncUnits, Struct(Launch, launch).pointer("async_units"))


def units_at(launch: Value, address: Value) -> Struct:
    """Of the block of the cluster that has that shared memory."""
    state = Struct(Launch, launch)
    rank, cluster = rank_of(state, address), Struct(Cluster, state.pointer("cluster"))
    theirs = cluster.item("async_units", rank).address
    link = rank.equals(state["cluster_rank"]).select(state.field("async_units"), theirs)
    return Struct(AsyncUnits, link.load(POINTER))


def require(
    condition: Value,
    thread: Value,
    site: Value,
    misuse: Misuse,
    value: ValueLike = 0,
    mbarrier: ValueLike = 0,
) -> None:
    """Notes the misuse in the thread, and returns zero from the routine, unless it holds."""
    with condition.code.when(~condition):
        note(Struct(Thread, thread), site, misuse, value, mbarrier)
        condition.code.ret(0)


def note(
    thread: Struct, site: Value, misuse: Misuse, value: ValueLike, mbarrier: ValueLike
) -> None:
    thread["site"], thread["operation"] = site, misuse
    thread["fault_address"], thread["offered"] = value, mbarrier


def draft_transfer(site: Value) -> Struct:
    """One on the stack, all zeros but for its site."""
    draft = Struct(Transfer, site.code.array(ctypes.sizeof(Transfer)))
    draft.address.fill(0, site.like(ctypes.sizeof(Transfer)))
    draft["site"] = site
    return draft


@routine(POINTER, POINTER, POINTER, POINTER, POINTER, inline=False)
def enqueue(code: Builder, thread: Value, table: Value, queue: Value, draft: Value) -> Value:
    """Puts a copy of a draft in a block's table, and at the end of a queue. Null at a fault."""
    units, owner = Struct(AsyncUnits, table), Struct(TransferQueue, queue)
    place = code.cell(POINTER, units.pointer("free_transfer"))
    with code.when(place.get().equals(0)):
        count = units["transfer_count"]
        require(count < MAX_TRANSFERS, thread, Struct(Transfer, draft)["site"], Misuse.NO_ROOM)
        place.set(Struct(Transfer, units.field("transfers")).neighbour(count).address)
        units["transfer_count"], Struct(Transfer, place.get())["next"] = count + 1, 0
    transfer = place.get()
    units["free_transfer"] = Struct(Transfer, transfer)["next"]
    units["transfers_in_use"] += 1
    transfer.copy_from(draft, ctypes.sizeof(Transfer))
    after_last = Struct(Transfer, owner.pointer("last")).field("next")
    owner["first"].equals(0).select(owner.field("first"), after_last).store(transfer)
    owner["last"] = transfer
    return transfer


def drop_first(launch: Value, owner: Struct) -> None:
    units, transfer = units_of(launch), Struct(Transfer, owner.pointer("first"))
    owner["first"] = transfer["next"]
    transfer["next"], units["free_transfer"] = units["free_transfer"], transfer.address
    units["transfers_in_use"] -= 1
