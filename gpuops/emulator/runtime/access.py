"""memcheck: the bounds, alignment and rights of every access, before it reaches host memory."""

from gpuops.emulator.native import abi
from gpuops.emulator.native.abi import Launch, Region, Rights, Struct, Thread
from gpuops.emulator.native.ir import POINTER, U64, Builder, Value, integer
from gpuops.emulator.native.routine import Routine, routine
from gpuops.emulator.native.sites import (
    NEEDS_SHIFT,
    SIZE_SHIFT,
    STRENGTH,
    WRITES,
    Semantics,
    has,
    is_in_flight,
)
from gpuops.emulator.sanitizer.fast_path import ACCESS, COPY_PATHS, PLAIN_PATHS, first_touch
from gpuops.emulator.sanitizer.races import slow_path


def region_of(launch: Struct, address: Value) -> Struct:
    is_variable = address < abi.VARIABLES_END
    table = is_variable.select(launch.pointer("variables"), launch.pointer("buffers"))
    slot = is_variable.select(address >> abi.VARIABLE_SHIFT, address >> abi.BUFFER_SHIFT)
    exists = slot < is_variable.select(launch["variable_count"], abi.BUFFER_SLOTS)
    return Struct(Region, table).neighbour(exists.select(slot, 0))


def move_bytes(to: Value, source: Value, size: Value) -> None:
    """Of one vector access, with no call."""
    for width in (16, 8, 4):
        with size.code.when(size.equals(width)):
            to.store(source.load(integer(8 * width)))


def _sanitizer(name: str, fast_paths: list[Routine]) -> Routine:
    """Kept out of line, so that launches without the sanitizer do not pay for its registers."""

    def body(code: Builder, *access: Value) -> Value:
        *_, host, _ = access
        for fast_path in fast_paths:
            with code.when(fast_path(code, *access)):
                code.ret(host)
        return slow_path(code, *access)

    return routine(POINTER, *ACCESS, name=name, inline=False)(body)


sanitized_pointer = _sanitizer("sanitized_pointer", PLAIN_PATHS)
sanitized_destination = _sanitizer("sanitized_destination", COPY_PATHS)


def _is_allowed(region: Struct, address: Value, offset: Value, size: Value, needs: Value) -> Value:
    inside = (offset < region["size"]) & (offset + size <= region["size"])
    aligned = (address & (size - 1)).equals(0)
    return inside & aligned & (region["rights"] & needs).equals(needs)


@routine(POINTER, POINTER, POINTER, U64, U64)
def checked_pointer(
    code: Builder, launch_pointer: Value, thread_pointer: Value, address: Value, site: Value
) -> Value:
    """The host pointer for an access, or null after noting the fault in the thread."""
    launch, thread = Struct(Launch, launch_pointer), Struct(Thread, thread_pointer)
    region = region_of(launch, address)
    desc = launch.pointer("descriptors").offset(site * 8).load(U64)
    size, needs = desc >> SIZE_SHIFT, (desc >> NEEDS_SHIFT) & 0xFF
    offset = address - region["address"]
    with code.when(~_is_allowed(region, address, offset, size, needs)):
        thread["site"] = site
        thread["fault_address"] = address
        code.ret(0)
    host = region.pointer("host").offset(offset + thread["index"] * region["thread_stride"])
    is_sanitized = launch["is_sanitized"].differs(0)
    with code.when(is_sanitized & (region["rights"] & (Rights.WRITE | Rights.ALIASED)).differs(0)):
        arguments = region.address, thread["index"], address, host, desc
        with code.when(~has(desc, STRENGTH | Semantics.LANDS.value)):
            code.ret(sanitized_pointer(code, launch_pointer, *arguments))
        with code.when(is_in_flight(desc) | has(desc, Semantics.LANDS)):
            code.ret(sanitized_destination(code, launch_pointer, *arguments))
        code.ret(slow_path(code, launch_pointer, *arguments))
    with code.when(has(desc, WRITES) & region["all_written"].equals(0)):
        region["all_written"] = 1  # the init mask is not kept, so no byte may count as unwritten
    return host


def return_if_plainly_allowed(
    launch: Struct, thread: Struct, address: Value, desc: Value, is_sanitized: bool
) -> None:
    """The usual accesses to global and shared memory, as `checked_pointer` would treat them."""
    code, size, needs = desc.code, desc >> SIZE_SHIFT, (desc >> NEEDS_SHIFT) & 0xFF
    is_shared = has(needs, Rights.SHARED)
    slot = is_shared.select(address >> abi.VARIABLE_SHIFT, address >> abi.BUFFER_SHIFT)
    exists = ~is_shared | (slot < launch["variable_count"])
    is_usual = has(needs, Rights.SHARED | Rights.GLOBAL)
    if is_sanitized:
        is_usual &= ~has(desc, STRENGTH | Semantics.LANDS.value)
    with code.when(is_usual & exists):
        table = is_shared.select(launch.pointer("variables"), launch.pointer("buffers"))
        region = Struct(Region, table).neighbour(slot % abi.BUFFER_SLOTS)
        offset = address - region["address"]
        with code.when(_is_allowed(region, address, offset, size, needs)):
            host = region.pointer("host").offset(offset)
            if is_sanitized:
                with code.when(has(region["rights"], Rights.WRITE | Rights.ALIASED)):
                    access = launch.address, region.address, thread["index"], address, host, desc
                    with code.when(~first_touch(code, *access)):
                        code.ret(sanitized_pointer(code, *access))
                code.ret(host)
            else:
                with code.when(~has(desc, WRITES) | region["all_written"].differs(0)):
                    code.ret(host)


def passed(result: Value) -> Value:
    """Returns zero from the routine if the one that it called has."""
    with result.code.when(result.equals(0)):
        result.code.ret(0)
    return result


def checked(launch: Value, thread: Value, address: Value, site: Value) -> Value:
    return passed(checked_pointer(launch.code, launch, thread, address, site))
