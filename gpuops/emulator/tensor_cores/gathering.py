"""Moves fragments between a warp's register files and a tile of plain bytes, by a table."""

import ctypes

from gpuops.emulator.native.abi import WARP_SIZE, Struct, Thread, words
from gpuops.emulator.native.ir import POINTER, U16, U64, Builder, Value, integer
from gpuops.emulator.native.routine import Routine, routine

UNITS = (8, 4, 2, 1)
TILE_BYTES = 2048


class FragmentTable(ctypes.Structure):
    """A register moves in parts of `unit` bytes, to `places[register][part][lane]` in the tile."""

    _fields_ = (*words("registers parts unit places"),)


def operand_of(lane: Struct, call: Struct, position: int) -> Value:
    return lane.pointer("registers").offset(call.pointer("offsets").offset(8 * position).load(U64))


def _mover(name: str, gathers: bool) -> Routine:
    def body(code: Builder, first_lane: Value, table: Value, offsets: Value, tile: Value) -> Value:
        """`offsets` has each register's in a file. It gives those of the next operand."""
        warp, fragment = Struct(Thread, first_lane), Struct(FragmentTable, table)
        files, count, parts = warp.pointer("registers"), fragment["registers"], fragment["parts"]
        pitch = warp.neighbour(count.like(1))["registers"] - warp["registers"]
        for unit in UNITS:
            with (
                code.when(fragment["unit"].equals(unit)),
                code.count(0, count) as register,
                code.count(0, parts) as part,
            ):
                first = files.offset(offsets.offset(register * 8).load(U64) + part * unit)
                places = fragment.pointer("places").offset(
                    (register * parts + part) * 2 * WARP_SIZE
                )
                with code.count(0, WARP_SIZE) as lane:
                    in_file = first.offset(lane * pitch)
                    in_tile = tile.offset(places.offset(lane * 2).load(U16).to(U64))
                    source, to = (in_file, in_tile) if gathers else (in_tile, in_file)
                    to.store(source.load(integer(8 * unit)))
        return offsets.offset(count * 8)

    return routine(POINTER, POINTER, POINTER, POINTER, POINTER, name=name, inline=False)(body)


gather, scatter = _mover("gather", gathers=True), _mover("scatter", gathers=False)
