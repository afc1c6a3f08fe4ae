"""`cp.async`: a copy reads its source at once, and lands at the wait that covers it.

Until then the sanitizer holds its destination to be in flight. Without the sanitizer it holds NaN,
so a kernel that reads it too early gives wrong values.
"""

import ctypes
from collections.abc import Callable

from gpuops.emulator.native.abi import WIDEST_ACCESS, Launch, Struct, Thread, words
from gpuops.emulator.native.ir import BOOL, POINTER, U8, U64, Builder, Value, integer
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked, move_bytes

_CAPACITY = 64  # a copy that finds the queue full lands at once
_UNSET = -1


class PendingCopy(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint8 * WIDEST_ACCESS), *words("to size site group"))


class CopyQueue(ctypes.Structure):
    _fields_ = (*words("head tail groups"), ("copies", PendingCopy * _CAPACITY))


def empty_queue(pointer: Value) -> None:
    queue = Struct(CopyQueue, pointer)
    queue["head"] = queue["tail"] = queue["groups"] = 0


def commit_group(pointer: Value) -> None:
    Struct(CopyQueue, pointer)["groups"] += 1


def _pending(queue: Struct, position: Value) -> Struct:
    return Struct(PendingCopy, queue.field("copies")).neighbour(position % _CAPACITY)


@routine(BOOL, POINTER, POINTER, POINTER, U64, U64, U64, U64, U64)
def start_copy(code: Builder, launch: Value, thread: Value, pointer: Value, *copy: Value) -> int:
    """Its sites are the landing, the read of a whole source, that of one byte, and the issue."""
    to, source, size, present, site = copy
    queue, word = Struct(CopyQueue, pointer), integer(8 * WIDEST_ACCESS)
    data = code.cell(word, 0)
    with code.when(present >= size):
        move_bytes(data.address, checked(launch, thread, source, site + 1), size)
    with code.when((present < size) & present.differs(0)):
        with code.when((source & (size - 1)).differs(0)):
            lane = Struct(Thread, thread)
            lane["site"], lane["fault_address"] = site + 1, source
            code.ret(0)
        with code.count(0, present) as at:
            data.address.offset(at).store(checked(launch, thread, source + at, site + 2).load(U8))
    has_room = queue["tail"] - queue["head"] < _CAPACITY
    with code.when(has_room):
        pending = _pending(queue, queue["tail"])
        pending.field("data").store(data.get())
        pending["to"], pending["size"], pending["site"] = to, size, site
        pending["group"] = queue["groups"]
        queue["tail"] += 1
        with code.when(Struct(Launch, launch)["is_sanitized"].equals(0)):
            data.set(_UNSET)
    destination = checked(launch, thread, to, has_room.select(site + 3, site))
    move_bytes(destination, data.address, size)
    return 1


def _land_while(
    launch: Value, thread: Value, queue: Struct, is_due: Callable[[Struct], Value]
) -> int:
    code = launch.code
    with code.loop() as finished:
        code.jump_if(queue["head"].equals(queue["tail"]), finished)
        pending = _pending(queue, queue["head"])
        code.jump_unless(is_due(pending), finished)
        destination = checked(launch, thread, pending["to"], pending["site"])
        move_bytes(destination, pending.field("data"), pending["size"])
        queue["head"] += 1
    return 1


@routine(BOOL, POINTER, POINTER, POINTER, U64)
def finish_copies(code: Builder, launch: Value, thread: Value, pointer: Value, left: Value) -> int:
    """Lands all that were committed, but for the latest `left` groups."""
    queue = Struct(CopyQueue, pointer)
    return _land_while(launch, thread, queue, lambda copy: copy["group"] + left < queue["groups"])


@routine(BOOL, POINTER, POINTER, POINTER, U64, inline=False)
def land_copies(code: Builder, launch: Value, thread: Value, pointer: Value, end: Value) -> int:
    """Up to a position in a queue, which may be another thread's."""
    queue = Struct(CopyQueue, pointer)
    return _land_while(launch, thread, queue, lambda _: queue["head"] < end)
