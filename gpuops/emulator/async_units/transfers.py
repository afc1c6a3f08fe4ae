"""Moves a transfer's bytes, 16 at a time, or an element at a time at a tensor's edge.

Under the sanitizer the destination gets its data at once, marked as in flight, so that a replay can
tell whether an early read mattered. Without it the destination holds NaN until the copy lands.
"""

from enum import IntEnum

from gpuops.emulator.async_units.reductions import reduced
from gpuops.emulator.async_units.tensor_maps import CHUNK_BYTES, ElementType
from gpuops.emulator.native.abi import Struct
from gpuops.emulator.native.async_abi import MAX_RANK, Transfer
from gpuops.emulator.native.ir import BOOL, POINTER, U32, U64, U128, Builder, Value, integer
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked, passed
from gpuops.emulator.runtime.proxies import check_proxy_fence, check_unchanged
from gpuops.emulator.sanitizer.pages import load_bytes
from gpuops.emulator.sanitizer.state import SanitizerState

# From an instruction's first site, which is for a misuse. The last three have one for each size.
PIECE_SIZES = (1, 2, 4, 8, 16)
MBARRIER_SITE, MAP_SITE = 1, 2
_SOURCE_SITES, _ISSUE_SITES, _LANDING_SITES = (3 + n * len(PIECE_SIZES) for n in range(3))
_UNSET = -1


class CopyStage(IntEnum):
    ISSUE = 0
    READ = 1  # a load lands here, and a store is done with its source
    LAND = 2  # a store is visible


@routine(U64, POINTER, POINTER, U64, inline=False)
def store_bytes(code: Builder, host: Value, data: Value, size: Value) -> int:
    for width in reversed(PIECE_SIZES):
        with code.when(size.equals(width)):
            host.store(data.load(integer(8 * width)))
            code.ret(0)
    return 0


def _round_to_tf32(data: Value) -> None:
    """To nearest even. A NaN stays as it is."""
    with data.code.count(0, CHUNK_BYTES, 4) as at:
        bits = data.offset(at).load(U32)
        rounded = (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFF
        data.offset(at).store((bits & 0x7FFF_FFFF > 0x7F80_0000).select(bits, rounded))


@routine(BOOL, POINTER, POINTER, POINTER, U64, U64, U64, U64, inline=False)
def move_piece(code: Builder, launch: Value, thread: Value, pointer: Value, *piece: Value) -> int:
    """A source of zero is outside the tensor, and stands for the fill."""
    transfer, state = Struct(Transfer, pointer), Struct(SanitizerState, launch)
    stage, to, source, size = piece
    sites, is_sanitized = transfer["site"] + size.trailing_zeros(), state["is_sanitized"].differs(0)
    is_load, reduction = transfer["is_load"].differs(0), transfer["reduction"]
    is_issue, reduces = stage.equals(CopyStage.ISSUE), reduction.differs(0)
    with code.when(stage.equals(CopyStage.LAND)):
        checked(launch, thread, to, sites + _LANDING_SITES)
        code.ret(1)

    data = code.cell(U128, transfer.field("fill").load(U128))
    with code.when(source.differs(0)):
        read = launch, thread, source, size, sites + _SOURCE_SITES
        with code.when(is_issue):
            passed(check_proxy_fence(code, *read))
        with code.when(~is_issue):
            passed(check_unchanged(code, *read, transfer["issued_at"]))
        host = checked(launch, thread, source, sites + _SOURCE_SITES)
        data.set(load_bytes(code, host, size))
        is_poisoned = host.equals(state.field("poisoned"))
        with code.when(is_sanitized & ~(is_load | is_issue | is_poisoned | reduces)):
            code.ret(1)  # a store has its data there already, and stays in flight
        with code.when(is_load & (transfer["type"] >= ElementType.tf32)):
            _round_to_tf32(data.address)

    with code.when(is_issue & reduces):
        code.ret(1)
    with code.when(is_issue & ~is_sanitized):
        data.set(_UNSET)
    write = sites + is_issue.select(size.like(_ISSUE_SITES), _LANDING_SITES)
    host = checked(launch, thread, to, write)
    with code.when(reduces):
        operands = load_bytes(code, host, size).to(U64), data.get().to(U64)
        data.set(reduced(code, reduction, transfer["type"], *operands).to(U128))
    store_bytes(code, host, data.address, size)
    return 1


def _row_of_box(transfer: Struct, row: Value) -> tuple[Value, Value]:
    """The address of the tensor's row, and its bytes, which are none if it is out of bounds."""
    code = row.code
    rest, address = code.cell(U64, row), code.cell(U64, transfer["base"])
    size = code.cell(U64, transfer["extents"] * transfer["element_bytes"])
    with code.count(1, MAX_RANK) as axis:
        start, count, step, stride, extent = (
            transfer.item(name, axis).get()
            for name in ("starts", "counts", "steps", "strides", "extents")
        )
        index = start + rest.get() % count * step
        rest.set(rest.get() / count)
        address.set(address.get() + index * stride)
        size.set((index < extent).select(size.get(), 0))
    return address.get(), size.get()


@routine(BOOL, POINTER, POINTER, POINTER, U64, inline=False)
def advance(code: Builder, launch: Value, thread: Value, pointer: Value, stage: Value) -> int:
    """Takes a whole transfer through one stage. False at a fault."""
    transfer = Struct(Transfer, pointer)
    with code.when(transfer["element_bytes"].equals(0)):  # it has its value, or stands for others
        with code.when(transfer["bytes"].differs(0)):
            piece = stage, transfer["tile"], 0, transfer["bytes"]
            passed(move_piece(code, launch, thread, pointer, *piece))
        code.ret(1)
    element, is_load = transfer["element_bytes"], transfer["is_load"].differs(0)
    width, first = transfer["counts"] * element, transfer["starts"] * element
    with code.count(0, transfer["bytes"] / width.at_least(1)) as row:
        address, size = _row_of_box(transfer, row)
        with code.count(0, width, CHUNK_BYTES) as column:
            plain = transfer["tile"] + row * transfer["pitch"] + column
            chunk, start = plain ^ (plain >> 7 & transfer["swizzle"]) << 4, first + column
            inside = (start < size).select(size - start, 0)
            is_whole = (inside - 1 >= CHUNK_BYTES - 1) & transfer["reduction"].equals(0)
            step = is_whole.select(CHUNK_BYTES, element)
            with code.count(0, CHUNK_BYTES, step) as at, code.when(is_load | (at < inside)):
                near, far = chunk + at, (at < inside).select(address + start + at, 0)
                places = is_load.select(near, far), is_load.select(far, near)
                passed(move_piece(code, launch, thread, pointer, stage, *places, step))
    return 1
