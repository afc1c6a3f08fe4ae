"""`wgmma`: a warpgroup's product, and the wait for it.

The results are computed at once, so that compilers' copies of an accumulator in flight are right.
A GPU may read shared memory as late as the wait, so the sanitizer reads the operands again there:
they must not have changed, and a write that is not ordered after the wait races with that read.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, IntFlag

from gpuops.emulator.native.abi import (
    WARP_SIZE,
    WARPGROUP_SIZE,
    MatrixInstruction,
    Struct,
    Thread,
    words,
)
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked_pointer
from gpuops.emulator.runtime.proxies import check_proxy_fence, check_unchanged, moment
from gpuops.emulator.sanitizer.state import SanitizerState
from gpuops.emulator.sanitizer.warpgroups import checks_races
from gpuops.emulator.tensor_cores import elements
from gpuops.emulator.tensor_cores.descriptors import PIECE_BYTES, PIECES_PER_ROW, MatrixDescriptor
from gpuops.emulator.tensor_cores.elements import DOUBLES, LANES
from gpuops.emulator.tensor_cores.gathering import TILE_BYTES, gather, operand_of, scatter
from gpuops.emulator.tensor_cores.products import MOST_ELEMENTS, ProductPlan

_PIECES_OF_A = 64 * PIECES_PER_ROW
_HASH = 0x9E3779B97F4A7C15


class WgmmaOption(IntFlag):
    ACCUMULATES = 1
    NEGATES = 2
    A_IN_REGISTERS = 4
    TRANSPOSES_A = 8
    TRANSPOSES_B = 16
    IS_FENCED = 32


class WgmmaSite(IntEnum):
    READ = 0
    LATE_READ = 1
    OVERWRITTEN = 2
    DESCRIPTORS_DIFFER = 3
    STEPS_DIFFER = 4
    UNFENCED = 5


class WarpgroupPlan(ctypes.Structure):
    """A warp goes through its `n` columns in slices, each a product like an `mma`."""

    _fields_ = (("slice", ProductPlan), *words("n"))


class PendingProduct(ctypes.Structure):
    """Each thread holds one place of its warpgroup's queue, and the first has the queue's ends."""

    _fields_ = (*words("head tail a b options group n site issued checksum"),)


# The operands of a product, before A's registers and D's. A wait has the first two.
OPERANDS = ("queue", "group", "options", "a", "b")


def _scalar(thread: Struct, call: Struct, name: str) -> Value:
    return operand_of(thread, call, OPERANDS.index(name)).load(U64)


def _queue_place(first: Struct, call: Struct, position: Value) -> Struct:
    return Struct(PendingProduct, operand_of(first.neighbour(position % WARPGROUP_SIZE), call, 0))


def _has(product: Struct, option: WgmmaOption) -> Value:
    return (product["options"] & option).differs(0)


def _forbid(condition: Value, thread: Struct, site: Value) -> None:
    with condition.code.when(condition):
        thread["site"], thread["fault_address"] = site, thread["index"]
        condition.code.ret(thread.address)


def _descriptors(state: Struct, product: Struct) -> list[MatrixDescriptor]:
    return [
        MatrixDescriptor(state, product["a"], _has(product, WgmmaOption.TRANSPOSES_A)),
        MatrixDescriptor(state, product["b"], _has(product, WgmmaOption.TRANSPOSES_B)),
    ]


def _require(has_passed: Value, thread: Struct) -> None:
    """Returns the thread from the routine, after a check that has noted a finding."""
    with has_passed.code.when(~has_passed):
        has_passed.code.ret(thread.address)


def _read(state: Struct, thread: Struct, address: Value, site: Value) -> Value:
    pointer = checked_pointer(site.code, state.address, thread.address, address, site)
    _require(pointer.differs(0), thread)
    return pointer


def _add_to_checksum(checksum: Cell, address: Value, piece: Value) -> None:
    """In any order of the pieces."""
    mixed = address
    for offset in range(0, PIECE_BYTES, 8):
        mixed = (mixed ^ piece.offset(offset).load(U64)) * _HASH
        mixed = (mixed ^ mixed >> 32) * _HASH
    checksum.set(checksum.get() + (mixed ^ mixed >> 32))


@contextmanager
def _each_piece(state: Struct, first: Struct, product: Struct) -> Iterator[tuple[Struct, Value]]:
    """Of both operands, with the first thread that read it, and its address."""
    code, (a, b) = state.address.code, _descriptors(state, product)
    start = _has(product, WgmmaOption.A_IN_REGISTERS).select(code.constant(U64, _PIECES_OF_A), 0)
    with code.count(start, product["n"] * PIECES_PER_ROW + _PIECES_OF_A) as piece:
        is_of_a = piece < _PIECES_OF_A
        address = is_of_a.select(a.address(piece), b.address(piece - _PIECES_OF_A))
        yield first.neighbour(is_of_a.select(piece, piece % WARP_SIZE)), address


@routine(POINTER, POINTER, POINTER, POINTER, inline=False)
def read_again(code: Builder, launch: Value, first_thread: Value, pending: Value) -> int:
    state, first = Struct(SanitizerState, launch), Struct(Thread, first_thread)
    product, checksum = Struct(PendingProduct, pending), code.cell(U64, 0)
    site = product["site"] + WgmmaSite.LATE_READ
    with _each_piece(state, first, product) as (thread, address):
        _add_to_checksum(checksum, address, _read(state, thread, address, site))
    has_changed = checksum.get().differs(product["checksum"])
    # In a replay it is poison that differs, and that has its own report.
    is_written = has_changed & state["poison_count"].equals(0)
    with code.when(is_written), _each_piece(state, first, product) as (thread, address):
        read = address, PIECE_BYTES, site, product["issued"]
        _require(check_unchanged(code, launch, thread.address, *read), thread)
    _forbid(has_changed, first, product["site"] + WgmmaSite.OVERWRITTEN)
    return 0


def _retire_oldest(launch: Value, first: Struct, call: Struct) -> None:
    code, queue = launch.code, _queue_place(first, call, launch.code.constant(U64, 0))
    failed = read_again(
        code, launch, first.address, _queue_place(first, call, queue["head"]).address
    )
    with code.when(failed.differs(0)):
        code.ret(failed)
    queue["head"] += 1


@routine(POINTER, POINTER, POINTER, POINTER, POINTER, inline=False)
def multiply_in_warp(
    code: Builder, launch: Value, first_lane: Value, instruction: Value, pending: Value
) -> int:
    """A warp reads its own rows of A, and all of B."""
    state, warp = Struct(SanitizerState, launch), Struct(Thread, first_lane)
    call, product = Struct(MatrixInstruction, instruction), Struct(PendingProduct, pending)
    plan = Struct(ProductPlan, Struct(WarpgroupPlan, call.pointer("plan")).field("slice"))
    m, n, k, rank = plan["m"], plan["n"], plan["k"], warp["index"] % WARPGROUP_SIZE
    tile, (a, b, c) = code.array(TILE_BYTES), (code.array(8 * MOST_ELEMENTS) for _ in range(3))
    a_descriptor, b_descriptor = _descriptors(state, product)

    def load(descriptor: MatrixDescriptor, first: Value, rows: Value, is_first: Value) -> None:
        """`is_first` tells that no other warp has read these rows."""
        with code.count(0, rows * PIECES_PER_ROW) as index:
            address = descriptor.address(first + index)
            lane = warp.neighbour((first + index) % WARP_SIZE)
            piece = _read(state, lane, address, call["site"])
            descriptor.put(piece, index, tile, rows)
            with code.when(is_first):
                _add_to_checksum(Cell(product.field("checksum"), U64), address, piece)
                read = address, PIECE_BYTES, call["site"]
                _require(check_proxy_fence(code, launch, lane.address, *read), lane)

    registers = code.cell(POINTER, call.pointer("offsets").offset(8 * len(OPERANDS)))
    with code.when(_has(product, WgmmaOption.A_IN_REGISTERS)):
        registers.set(gather(code, first_lane, plan.field("a"), registers.get(), tile))
    with code.when(~_has(product, WgmmaOption.A_IN_REGISTERS)):
        load(a_descriptor, rank, m, code.constant(BOOL, 1))
    elements.unpack(code, plan.field("a_format"), tile, m, k, a)
    with code.when(_has(product, WgmmaOption.NEGATES)), code.count(0, m * k, LANES) as at:
        a.offset(at * 8).store(-a.offset(at * 8).load(DOUBLES))

    with code.count(0, product["n"], n) as column:
        load(b_descriptor, column * PIECES_PER_ROW, n, rank.equals(0))
        elements.unpack(code, plan.field("b_format"), tile, n, k, b)
        with code.when(_has(product, WgmmaOption.ACCUMULATES)):
            gather(code, first_lane, plan.field("c"), registers.get(), tile)
            elements.unpack(code, plan.field("c_format"), tile, m * n, 1, c)
        with code.when(~_has(product, WgmmaOption.ACCUMULATES)):
            c.fill(0, m * n * 8)
        code.call(U64, plan.pointer("method"), plan.address, a, b, c)
        elements.pack(code, plan.field("d_format"), c, m * n, tile)
        registers.set(scatter(code, first_lane, plan.field("d"), registers.get(), tile))
    return 0


@routine(POINTER, POINTER, POINTER, POINTER)
def start_product(code: Builder, launch: Value, first_thread: Value, instruction: Value) -> int:
    first, call = Struct(Thread, first_thread), Struct(MatrixInstruction, instruction)
    with code.count(0, WARPGROUP_SIZE) as rank:
        thread = first.neighbour(rank)
        is_unfenced = (_scalar(thread, call, "options") & WgmmaOption.IS_FENCED).equals(0)
        _forbid(is_unfenced, thread, call["site"] + WgmmaSite.UNFENCED)
        for name in OPERANDS[1:]:
            fault = WgmmaSite.DESCRIPTORS_DIFFER if name in ("a", "b") else WgmmaSite.STEPS_DIFFER
            differs = _scalar(thread, call, name).differs(_scalar(first, call, name))
            _forbid(differs, thread, call["site"] + fault)

    queue = _queue_place(first, call, code.constant(U64, 0))
    with code.when((queue["tail"] - queue["head"]).equals(WARPGROUP_SIZE)):
        _retire_oldest(launch, first, call)
    product = _queue_place(first, call, queue["tail"])
    for name in OPERANDS[1:]:
        product[name] = _scalar(first, call, name)
    product["n"] = Struct(WarpgroupPlan, call.pointer("plan"))["n"]
    product["site"], product["issued"], product["checksum"] = call["site"], moment(code, launch), 0
    queue["tail"] += checks_races(code, launch).to(U64)

    with code.count(0, WARPGROUP_SIZE, WARP_SIZE) as rank:
        warp = first.neighbour(rank).address
        failed = multiply_in_warp(code, launch, warp, instruction, product.address)
        with code.when(failed.differs(0)):
            code.ret(failed)
    return 0


@routine(POINTER, POINTER, POINTER, POINTER)
def finish_products(code: Builder, launch: Value, first_thread: Value, instruction: Value) -> int:
    """Its `group` is the first that may stay in flight."""
    first, call = Struct(Thread, first_thread), Struct(MatrixInstruction, instruction)
    queue = _queue_place(first, call, code.constant(U64, 0))
    with code.loop() as finished:
        code.jump_if(queue["head"].equals(queue["tail"]), finished)
        oldest = _queue_place(first, call, queue["head"])
        code.jump_if(oldest["group"] >= _scalar(first, call, "group"), finished)
        _retire_oldest(launch, first, call)
    return 0
