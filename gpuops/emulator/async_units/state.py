"""What the asynchronous units share: how their routines fail, and their lists of transfers."""

import ctypes
from enum import IntEnum, auto

from gpuops.emulator.native.abi import Launch, Struct, Thread
from gpuops.emulator.native.async_abi import MAX_TRANSFERS, AsyncUnits, Transfer
from gpuops.emulator.native.ir import POINTER, U64, Builder, Value, ValueLike
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked_pointer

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


def passed(result: Value) -> Value:
    """Returns zero from the routine if the one that it called has."""
    with result.code.when(result.equals(0)):
        result.code.ret(0)
    return result


def checked(launch: Value, thread: Value, address: Value, site: Value) -> Value:
    return passed(checked_pointer(launch.code, launch, thread, address, site))


@routine(POINTER, POINTER, POINTER, U64, inline=False)
def new_transfer(code: Builder, launch: Value, thread: Value, site: Value) -> Value:
    """All zeros, but for its site."""
    units = units_of(launch)
    transfer = code.cell(POINTER, units.pointer("free_transfer"))
    with code.when(transfer.get().equals(0)):
        count = units["transfer_count"]
        require(count < MAX_TRANSFERS, thread, site, Misuse.NO_ROOM)
        transfer.set(Struct(Transfer, units.field("transfers")).neighbour(count).address)
        units["transfer_count"], Struct(Transfer, transfer.get())["next"] = count + 1, 0
    fresh = Struct(Transfer, transfer.get())
    units["free_transfer"] = fresh["next"]
    units["transfers_in_use"] += 1
    fresh.address.fill(0, site.like(ctypes.sizeof(Transfer)))
    fresh["site"] = site
    return fresh.address


def append(owner: Struct, transfer: Value) -> None:
    """To the list of an mbarrier or of a thread's bulk groups."""
    after_last = Struct(Transfer, owner.pointer("last")).field("next")
    owner["first"].equals(0).select(owner.field("first"), after_last).store(transfer)
    owner["last"] = transfer


def drop_first(launch: Value, owner: Struct) -> None:
    units, transfer = units_of(launch), Struct(Transfer, owner.pointer("first"))
    owner["first"] = transfer["next"]
    transfer["next"], units["free_transfer"] = units["free_transfer"], transfer.address
    units["transfers_in_use"] -= 1
