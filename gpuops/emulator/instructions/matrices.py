"""The warp-level matrix instructions, which join a batch that `tensor_cores/` then runs."""

from collections.abc import Hashable

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.matrix_batch import RegisterOperands
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.native.abi import MATRIX_INSTRUCTIONS, Rights
from gpuops.emulator.native.ir import F32, F64, U32, Value, integer
from gpuops.emulator.native.sites import Site
from gpuops.emulator.ptx.operands import parse_address
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.tensor_cores.forms import (
    MATRIX_OPCODES,
    MatrixProduct,
    MatrixTransfer,
    matrix_form,
)
from gpuops.emulator.tensor_cores.fragments import Fragment
from gpuops.emulator.tensor_cores.transfers import WmmaFault

_SPACES = {"": Rights.GENERIC, "global": Rights.GLOBAL}


@lowers(*MATRIX_OPCODES)
def matrix_instruction(ctx: LoweringContext) -> None:
    batch, form, site = ctx.target.matrices, matrix_form(ctx.mnemonic), 0
    batch.turn_to(MATRIX_INSTRUCTIONS)
    ctx.modifiers = []  # the form has claimed them
    if isinstance(form, MatrixTransfer):
        require_operands(ctx, 2, 2 + form.is_wmma)
        scalars = [parse_address(ctx.operands[not form.writes]).base, *ctx.operands[2:]]
        batch.make_way(filter(None, map(ctx.register_key, scalars)))
        place = enumerate(matrix_place(ctx, form)[: 1 + form.is_wmma])
        read = [staged(ctx, ("place", batch.size, number), value) for number, value in place]
        read += fragment_sources(ctx, 1, form.fragment) if form.writes else []
        written = [] if form.writes else fragment_destinations(ctx, form.fragment)
        site = ctx.target.number(*_sites(ctx, form))
    elif isinstance(form, MatrixProduct):
        require_operands(ctx, 4)
        read = []
        for position, fragment in enumerate((form.a, form.b, form.c), start=1):
            read += fragment_sources(ctx, position, fragment)[
                : fragment.registers // fragment.copies
            ]
        written = fragment_destinations(ctx, form.d)
    else:
        require_operands(ctx, 2)
        read, written = (
            fragment_sources(ctx, 1, form.source),
            fragment_destinations(ctx, form.result),
        )
    batch.add(ctx.mnemonic, site, ctx.location, read, written)


def matrix_place(ctx: LoweringContext, form: MatrixTransfer) -> tuple[Value, Value]:
    """This lane's address, and the stride in elements."""
    stride = ctx.operands[2] if len(ctx.operands) > 2 else str(form.line_length)
    return ctx.address(not form.writes), ctx.read(stride, U32)


def require_operands(ctx: LoweringContext, *counts: int) -> None:
    if len(ctx.operands) not in counts:
        raise UnsupportedPtx(f"it takes {counts[-1]} operands")


def staged(ctx: LoweringContext, key: Hashable, value: Value) -> tuple[Hashable, int]:
    """Puts a value where native code can read it."""
    ctx.target.registers.write(key, value)
    return key, value.type.bits


def _names(ctx: LoweringContext, position: int, fragment: Fragment) -> list[str]:
    names, bits = ctx.parts(position), fragment.register_bits
    widths = {register[1] for name in names if (register := ctx.scope.find_register(name))}
    if len(names) != fragment.registers or widths - {bits}:
        raise UnsupportedPtx(f"{ctx.operands[position]} is not {fragment.registers} of {bits} bits")
    return names


def fragment_sources(ctx: LoweringContext, position: int, fragment: Fragment) -> RegisterOperands:
    bits = fragment.register_bits
    type = {"f32": F32, "f64": F64}.get(fragment.type, integer(bits))
    return [
        (key, bits)
        if (key := ctx.register_key(name))
        else staged(ctx, ("constant", name, type), ctx.read(name, type))
        for name in _names(ctx, position, fragment)
    ]


def fragment_destinations(ctx: LoweringContext, fragment: Fragment) -> RegisterOperands:
    keys = list(map(ctx.register_key, _names(ctx, 0, fragment)))
    if None in keys:
        raise UnsupportedPtx(f"the destination {ctx.operands[0]} is not supported")
    return [(key, fragment.register_bits) for key in keys]


def _sites(ctx: LoweringContext, form: MatrixTransfer) -> list[Site]:
    needs = _SPACES.get(form.space, Rights.SHARED) | Rights.WRITE * form.writes
    access = Site(ctx.location, size=form.piece_bytes, needs=Rights(needs))
    if not form.is_wmma:
        return [access]
    what = f"wmma {'store' if form.writes else 'load'}"
    multiple, line = 8 * form.piece_bytes // form.fragment.bits, form.line_length
    faults = {
        WmmaFault.LANES_DIFFER: (
            "warp-mask",
            f"{what} whose pointer or leading dimension differs between lanes 0 and {{}}",
            "all 32 lanes give the same tile; compute it from the warp's index, not the thread's",
        ),
        WmmaFault.WRONG_SPACE: (
            "fault",
            f"{what} of a tile in local or constant memory",
            "keep the tile in shared or global memory",
        ),
        WmmaFault.MISALIGNED_POINTER: (
            "misaligned",
            f"misaligned {what} (its pointer is {{}} modulo {form.alignment} bytes)",
            f"start each tile at a multiple of {form.alignment} bytes",
        ),
        WmmaFault.MISALIGNED_STRIDE: (
            "misaligned",
            f"misaligned {what} (its leading dimension, {{}}, is no multiple of {multiple})",
            "pad the rows, or copy the tile to shared memory first",
        ),
        WmmaFault.SHORT_STRIDE: (
            "fault",
            f"{what} whose leading dimension, {{}}, is less than the tile's {line}",
            "give the elements from one row to the next, or from one column for col_major",
        ),
    }
    rules = (faults[fault] for fault in WmmaFault)
    return [access, *(Site(ctx.location, text, kind=kind, hint=hint) for kind, text, hint in rules)]
