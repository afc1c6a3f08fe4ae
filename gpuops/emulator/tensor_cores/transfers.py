"""Loads, stores and transposes of fragments. Each piece of memory is one lane's checked access."""

import ctypes
from enum import IntEnum

from gpuops.emulator.native.abi import WARP_SIZE, MatrixInstruction, Rights, Struct, Thread, words
from gpuops.emulator.native.ir import POINTER, U32, U64, Builder, Value, ValueLike
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked_pointer, move_bytes, region_of
from gpuops.emulator.sanitizer.races import flush_write
from gpuops.emulator.sanitizer.state import SanitizerState
from gpuops.emulator.tensor_cores.gathering import (
    TILE_BYTES,
    FragmentTable,
    gather,
    operand_of,
    scatter,
)


class WmmaFault(IntEnum):
    """The sites that follow that of the access."""

    LANES_DIFFER = 1
    WRONG_SPACE = 2
    MISALIGNED_POINTER = 3
    MISALIGNED_STRIDE = 4
    SHORT_STRIDE = 5


class TransferPlan(ctypes.Structure):
    """The operands are an address, a stride for wmma, and then the fragment's registers."""

    _fields_ = (
        ("fragment", FragmentTable),
        *words("writes is_wmma pieces piece_bytes lines line_length element_bits alignment"),
    )


class TransposePlan(ctypes.Structure):
    _fields_ = (("source", FragmentTable), ("result", FragmentTable))


def piece_offset(piece: Value, lines: ValueLike, piece_bytes: ValueLike, pitch: Value) -> Value:
    """Pieces go down the lines first, as the rows of `ldmatrix` do."""
    return piece % lines * pitch + piece / lines * piece_bytes


def _checked_pitch(state: Struct, warp: Struct, call: Struct, plan: Struct) -> Value:
    """The bytes from one line to the next. It returns a lane that breaks one of wmma's rules."""
    code = warp.address.code

    def forbid(condition: Value, fault: WmmaFault, value: Value, lane: Struct = warp) -> None:
        with code.when(condition):
            lane["site"], lane["fault_address"] = call["site"] + fault, value
            code.ret(lane.address)

    address, stride = operand_of(warp, call, 0).load(U64), operand_of(warp, call, 1).load(U32)
    with code.count(1, WARP_SIZE) as index:
        lane = warp.neighbour(index)
        differs = operand_of(lane, call, 0).load(U64).differs(address)
        differs |= operand_of(lane, call, 1).load(U32).differs(stride)
        forbid(differs, WmmaFault.LANES_DIFFER, index, lane)
    rights, stride = region_of(state, address)["rights"], stride.to(U64)
    forbid((rights & (Rights.LOCAL | Rights.CONST)).differs(0), WmmaFault.WRONG_SPACE, address)
    misalignment, pitch_bits = address % plan["alignment"], stride * plan["element_bits"]
    forbid(misalignment.differs(0), WmmaFault.MISALIGNED_POINTER, misalignment)
    forbid((pitch_bits % (plan["piece_bytes"] * 8)).differs(0), WmmaFault.MISALIGNED_STRIDE, stride)
    repeats_a_line = stride.equals(0) & plan["writes"].equals(0)  # as kernels load a bias
    forbid((stride < plan["line_length"]) & ~repeats_a_line, WmmaFault.SHORT_STRIDE, stride)
    return pitch_bits / 8


@routine(POINTER, POINTER, POINTER, POINTER)
def transfer_matrix(code: Builder, launch: Value, first_lane: Value, instruction: Value) -> int:
    state, warp = Struct(SanitizerState, launch), Struct(Thread, first_lane)
    call = Struct(MatrixInstruction, instruction)
    plan, tile, pitch = (
        Struct(TransferPlan, call.pointer("plan")),
        code.array(TILE_BYTES),
        code.cell(U64, 0),
    )
    writes, is_wmma, size = (
        plan["writes"].differs(0),
        plan["is_wmma"].differs(0),
        plan["piece_bytes"],
    )
    registers = call.pointer("offsets").offset((plan["is_wmma"] + 1) * 8)
    with code.when(is_wmma):
        pitch.set(_checked_pitch(state, warp, call, plan))
    with code.when(writes):
        gather(code, first_lane, plan.field("fragment"), registers, tile)
    with code.count(0, plan["pieces"]) as piece:
        lane = warp.neighbour(piece % WARP_SIZE)
        address = code.cell(U64, operand_of(lane, call, 0).load(U64))
        with code.when(is_wmma):
            address.set(address.get() + piece_offset(piece, plan["lines"], size, pitch.get()))
        memory = checked_pointer(code, launch, lane.address, address.get(), call["site"])
        with code.when(memory.equals(0)):
            code.ret(lane.address)
        in_tile = tile.offset(piece * size)
        move_bytes(writes.select(memory, in_tile), writes.select(in_tile, memory), size)
    with code.when(~writes):
        scatter(code, first_lane, plan.field("fragment"), registers, tile)
    with code.when(state["is_sanitized"].differs(0)):
        flush_write(state)
    with code.when(state["stop"].differs(0)):
        code.ret(first_lane)
    return 0


@routine(POINTER, POINTER, POINTER, POINTER)
def transpose_matrix(code: Builder, _: Value, first_lane: Value, instruction: Value) -> int:
    call, tile = Struct(MatrixInstruction, instruction), code.array(TILE_BYTES)
    plan = Struct(TransposePlan, call.pointer("plan"))
    result = gather(code, first_lane, plan.field("source"), call.pointer("offsets"), tile)
    scatter(code, first_lane, plan.field("result"), result, tile)
    return 0
