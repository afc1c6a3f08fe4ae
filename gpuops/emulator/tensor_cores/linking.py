"""Turns a kernel's matrix instructions into the data that the native routines run on a card."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.native.abi import WARP_SIZE, MatrixInstruction
from gpuops.emulator.native.linking import address_of_routine
from gpuops.emulator.native.routine import Routine
from gpuops.emulator.runtime.rounding import Mode
from gpuops.emulator.tensor_cores import products, transfers, warpgroups
from gpuops.emulator.tensor_cores.arithmetic import BlockRule, block_rule
from gpuops.emulator.tensor_cores.elements import ElementFormat
from gpuops.emulator.tensor_cores.forms import (
    MatrixProduct,
    MatrixTransfer,
    WarpgroupProduct,
    matrix_form,
    warpgroup_product,
)
from gpuops.emulator.tensor_cores.fragments import Fragment, Indices
from gpuops.emulator.tensor_cores.gathering import TILE_BYTES, UNITS, FragmentTable

# The bits of the exponent and of the fraction.
_FLOAT_FORMATS = {
    **{"f16": (5, 10), "bf16": (8, 7), "e4m3": (4, 3), "e5m2": (5, 2)},
    **{"f32": (8, 23), "tf32": (8, 23), "f64": (11, 52)},
}
_TF32_IGNORES = (1 << 13) - 1
_LEAST_HALF_EXPONENT = -14

_tables: list[NDArray[np.uint16]] = []  # which plans point to, for as long as the process lasts


class MatrixCall(NamedTuple):
    mnemonic: str
    site: int
    offsets: list[int]  # in a register file: of what it reads, and then of what it writes
    is_last: bool = False  # of its batch


class MatrixProgram:
    def __init__(self, calls: list[MatrixCall]) -> None:
        self._calls = calls
        self._offsets = [np.array(call.offsets, np.uint64) for call in calls]
        self._by_capability: dict[int, ctypes.Array[MatrixInstruction]] = {}

    def address(self, capability: int) -> int:
        if capability not in self._by_capability:
            instructions = (MatrixInstruction * len(self._calls))()
            for number, (call, offsets) in enumerate(zip(self._calls, self._offsets, strict=True)):
                routine, plan = _plan(call.mnemonic, capability)
                code, data = address_of_routine(routine), ctypes.addressof(plan)
                fields = code, data, call.site, call.is_last, offsets.ctypes.data
                instructions[number] = MatrixInstruction(*fields)
            self._by_capability[capability] = instructions
        return ctypes.addressof(self._by_capability[capability])


@cache
def _plan(mnemonic: str, capability: int) -> tuple[Routine, ctypes.Structure]:
    if mnemonic.startswith("wgmma.wait_group"):
        return warpgroups.finish_products, warpgroups.WarpgroupPlan()
    if mnemonic.startswith("wgmma"):
        return warpgroups.start_product, _warpgroup_plan(warpgroup_product(mnemonic), capability)
    form = matrix_form(mnemonic)
    if isinstance(form, MatrixProduct):
        plan = _product_plan(form, capability, "wmma" if form.is_wmma else "mma")
        return products.multiply_matrices, plan
    if isinstance(form, MatrixTransfer):
        return transfers.transfer_matrix, _transfer_plan(form)
    tables = (_table(fragment, lambda row, column: (8 * row + column) * 16) for fragment in form)
    return transfers.transpose_matrix, transfers.TransposePlan(*tables)


def _table(fragment: Fragment, bit_of: Callable[[Indices, Indices], Indices]) -> FragmentTable:
    """`bit_of` places a row and a column in the tile. Elements that stay neighbours move as one."""
    starts = bit_of(*fragment.positions())
    for unit in UNITS:
        if fragment.bits <= 8 * unit <= fragment.register_bits:
            runs = starts.reshape(WARP_SIZE, -1, 8 * unit // fragment.bits)
            if (np.diff(runs) == fragment.bits).all():
                break
    _tables.append(np.ascontiguousarray(runs[..., 0].T // 8, np.uint16))
    parts = fragment.register_bits // 8 // unit
    return FragmentTable(fragment.registers, parts, unit, _tables[-1].ctypes.data)


def _transfer_plan(form: MatrixTransfer) -> transfers.TransferPlan:
    bits, piece_bits = form.fragment.bits, 8 * form.piece_bytes

    def bit_of(row: Indices, column: Indices) -> Indices:
        line, along = (column, row) if form.by_columns else (row, column)
        across, within = np.divmod(along * bits, piece_bits)
        return np.asarray((across * form.lines + line) * piece_bits + within)

    return transfers.TransferPlan(
        *(_table(form.fragment, bit_of), form.writes, form.is_wmma, form.pieces, form.piece_bytes),
        *(form.lines, form.line_length, bits, form.alignment),
    )


def _warpgroup_plan(form: WarpgroupProduct, capability: int) -> warpgroups.WarpgroupPlan:
    """It goes by the widest slices of columns that the routines have room for."""
    room = products.MOST_ELEMENTS if form.d_type == "s32" else products.MOST_FLOATS
    a = form.of_warp().a
    most = min(room // a.columns, TILE_BYTES // (4 * a.rows))
    width = max(columns for columns in range(8, most + 1, 8) if form.n % columns == 0)
    return warpgroups.WarpgroupPlan(_product_plan(form.of_warp(width), capability, "wgmma"), form.n)


def _product_plan(form: MatrixProduct, capability: int, opcode: str) -> products.ProductPlan:
    a, b, c, d, _, option = form
    sums = c if c.bits > d.bits else d
    method, rule = products.add_in_blocks, BlockRule(0, 0, 0, 0)
    if form.is_by_quads:
        method, rule = products.add_in_float32, rule._replace(products=2 if d.type == "f16" else 4)
    elif d.type in ("s32", "f64"):
        method = products.add_integers if d.type == "s32" else products.add_in_float64
    else:
        rule = block_rule(capability, a.type, sums.type, a.columns, opcode)
    return products.ProductPlan(
        *(_operand_table(operand, rule.is_widened) for operand in (a, b)),
        *map(_accumulator_table, (c, d)),
        *(_format(operand, max(32 // operand.bits, 1), rule.is_widened) for operand in (a, b)),
        *map(_format, (c, d, sums)),
        *(address_of_routine(method), c.rows, c.columns, a.columns, b.rows),
        *(Mode.__members__.get(option, Mode.rn), option == "satfinite", option == "xor"),
        *rule,
    )


def _operand_table(fragment: Fragment, is_widened: bool) -> FragmentTable:
    def bit_of(row: Indices, k: Indices) -> Indices:
        if is_widened:  # the order in which the two blocks take their products
            k = k % 4 // 2 * (fragment.columns // 2) + k // 4 * 2 + k % 2
        word, within = np.divmod(k * fragment.bits, fragment.register_bits)
        return np.asarray((word * fragment.rows + row) * fragment.register_bits + within)

    return _table(fragment._replace(copies=1), bit_of)


def _accumulator_table(fragment: Fragment) -> FragmentTable:
    width, bits = fragment.columns, fragment.register_bits
    return _table(fragment, lambda row, column: (row * width + column) * bits)


def _format(fragment: Fragment, per_word: int = 1, is_widened: bool = False) -> ElementFormat:
    type, bits = fragment.type, fragment.bits
    mask = (1 << bits) - 1 - _TF32_IGNORES * (type == "tf32")
    if type not in _FLOAT_FORMATS:
        return ElementFormat(bits, per_word, mask, type.startswith("s") << bits - 1)
    exponent_bits, fraction_bits = _FLOAT_FORMATS[type]
    sign, bias = 1 << bits - 1, (1 << exponent_bits - 1) - 1
    infinity = sign - (1 << fraction_bits)
    largest, infinity = (sign - 2, sign) if type == "e4m3" else (infinity - 1, infinity)
    least_exponent = _LEAST_HALF_EXPONENT if is_widened else 1 - bias
    return ElementFormat(
        bits, per_word, mask, sign, fraction_bits, bias, largest, infinity, least_exponent
    )
