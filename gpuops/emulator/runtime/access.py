"""The check that stands between a kernel and the host's memory."""

from gpuops.emulator.ir import POINTER, U64, Builder, Value
from gpuops.emulator.records import (
    BUFFER_SHIFT,
    BUFFER_SLOTS,
    VARIABLE_SHIFT,
    VARIABLES_END,
    Launch,
    Record,
    Region,
    Thread,
)
from gpuops.emulator.runtime.routine import routine


def region_of(launch: Record, address: Value) -> Record:
    is_variable = address < VARIABLES_END
    table = is_variable.select(launch.pointer("variables"), launch.pointer("buffers"))
    slot = is_variable.select(address >> VARIABLE_SHIFT, address >> BUFFER_SHIFT)
    exists = slot < is_variable.select(launch["variable_count"], BUFFER_SLOTS)
    return Record(Region, table).neighbour(exists.select(slot, 0))


@routine(POINTER, POINTER, POINTER, U64, U64, U64, U64)
def checked_pointer(
    code: Builder,
    launch: Value,
    thread_pointer: Value,
    address: Value,
    size: Value,
    needs: Value,
    site: Value,
) -> Value:
    """The host pointer for an access, or null after noting the fault in the thread."""
    thread, region = Record(Thread, thread_pointer), region_of(Record(Launch, launch), address)
    offset = address - region["address"]
    inside = (offset < region["size"]) & (offset + size <= region["size"])
    aligned = (address & (size - 1)).equals(0)
    allowed = (region["rights"] & needs).equals(needs)
    with code.when(~(inside & aligned & allowed)):
        thread["site"] = site
        thread["fault_address"] = address
        code.give(0)
    return region.pointer("host").offset(offset + thread["index"] * region["thread_stride"])
