"""Tells a wait that can never end from a slow one: no thread has done anything but fail to wait.

A wait that fails returns false, since a kernel may try again, do something else, or give up.
"""

from enum import IntEnum

from gpuops.emulator.native.abi import Launch, Struct
from gpuops.emulator.native.ir import U64, Value

_PATIENCE = 1 << 17  # turns in a row, which take some milliseconds
_EVERYONE = 1 << 14  # by then each thread has had its turn, and the clock may run ahead
_IDLE_NANOSECONDS = 10_000  # a turn, so that a wait with a time limit of up to a second gives up


class Waited(IntEnum):
    FAULTED = 0
    IN_VAIN = 1
    ENOUGH = 2


def stall(launch_pointer: Value) -> Value:
    """What a routine returns when its thread must give way. It has noted what it waits for."""
    launch = Struct(Launch, launch_pointer)
    follows = launch["resumptions"].equals(launch["last_stall"] + 1)
    launch["stalls"] = stalls = follows.select(launch["stalls"] + 1, 0)
    launch["last_stall"] = launch["resumptions"]
    launch["idle_time"] += (stalls > _EVERYONE).to(U64) * _IDLE_NANOSECONDS
    return (stalls < _PATIENCE).select(stalls.like(Waited.IN_VAIN), Waited.FAULTED)


def note_progress(launch: Value) -> None:
    state = Struct(Launch, launch)
    state["stalls"], state["has_moved_on"] = 0, 1
