"""Logic, shifts and bit fields. PTX defines the wide shifts that LLVM leaves undefined."""

import operator

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.formats import pack
from gpuops.emulator.native.ir import S32, U8, U32, Value, integer
from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import UnsupportedPtx

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def _shift_left(a: Value, count: Value) -> Value:
    return (count >= a.type.bits).select(0, a << count.to(a.type))


def _shift_right(a: Value, count: Value) -> Value:
    shifted = a >> count.at_most(a.type.bits - 1).to(a.type)
    return shifted if a.type.kind == "s" else (count >= a.type.bits).select(0, shifted)


def _low_bits(like: Value, count: Value) -> Value:
    return ~_shift_left(like.like(-1), count)


def _bit_count(ctx: LoweringContext, *counts: Value) -> list[Value]:
    """Counts past 31 stop at 32 under `.clamp`, and start again under `.wrap`."""
    clamps = ctx.choice("clamp", "wrap") == "clamp"
    return [count.at_most(32) if clamps else count & 31 for count in counts]


@lowers(*LOGIC)
def logic(ctx: LoweringContext) -> None:
    type = ctx.plain_type()
    ctx.write(0, LOGIC[ctx.opcode](*ctx.sources(type, type)))


@lowers("not", "cnot")
def negation(ctx: LoweringContext) -> None:
    (a,) = ctx.sources(ctx.plain_type())
    ctx.write(0, ~a if ctx.opcode == "not" else a.equals(0))


@lowers("lop3")
def truth_table(ctx: LoweringContext) -> None:
    type = ctx.integer_type()
    a, b, c, _ = ctx.sources(type, type, type, type)
    table = parse_literal(ctx.operands[4], 8, floating=False)
    if table is None:
        raise UnsupportedPtx("its table must be a plain number")
    result = a.like(0)
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    ctx.write(0, result)


@lowers("shl", "shr")
def shift(ctx: LoweringContext) -> None:
    a, count = ctx.sources(ctx.integer_type(), U32)
    is_left, known = ctx.opcode == "shl", parse_literal(ctx.operands[2], 32, floating=False)
    if known is not None and known < a.type.bits:
        ctx.write(0, a << known if is_left else a >> known)
    else:
        ctx.write(0, _shift_left(a, count) if is_left else _shift_right(a, count))


@lowers("shf")
def funnel_shift(ctx: LoweringContext) -> None:
    type = ctx.integer_type()
    low, high, count = ctx.sources(type, type, U32)
    both = pack([low, high])
    count = _bit_count(ctx, count)[0].to(both.type)
    ctx.write(0, (both << count >> 32 if ctx.choice("l", "r") == "l" else both >> count).to(type))


@lowers("popc", "clz", "brev")
def whole_word(ctx: LoweringContext) -> None:
    (a,) = ctx.sources(ctx.integer_type())
    if ctx.opcode == "brev":
        ctx.write(0, a.intrinsic("bitreverse"))
    else:
        ctx.write(0, (a.intrinsic("ctpop") if ctx.opcode == "popc" else a.leading_zeros()).to(U32))


@lowers("bfind")
def find_top_bit(ctx: LoweringContext) -> None:
    (a,) = ctx.sources(ctx.integer_type())
    a = (a < 0).select(~a, a)
    zeros = a.leading_zeros().to(U32)
    found = zeros if ctx.flag("shiftamt") else zeros.like(a.type.bits - 1) - zeros
    ctx.write(0, a.equals(0).select(-1, found))


@lowers("fns")
def find_nth_bit(ctx: LoweringContext) -> None:
    """Counts set bits from `base` on, downwards for a negative offset."""
    ctx.choice("b32")
    mask, base, offset = ctx.sources(U32, U32, S32)
    down, base = offset < 0, base & 31
    ahead = down.select(mask.intrinsic("bitreverse") >> (base ^ 31), mask >> base)
    wanted, found = down.select(-offset, offset), ctx.code.cell(U32, -1)
    seen = ctx.code.cell(S32, 0)
    with ctx.code.each_bit(ahead) as distance:
        seen.set(seen.get() + 1)
        position = down.select(base - distance, base + distance)
        found.set(seen.get().equals(wanted).select(position, found.get()))
    ctx.write(0, (offset.equals(0) & (ahead & 1).differs(0)).select(base, found.get()))


def _field(a: Value, position: Value, length: Value) -> Value:
    """`length` bits from `position` on, extended by a's signedness."""
    spare = length.like(a.type.bits) - length.at_most(a.type.bits)
    return _shift_right(_shift_left(_shift_right(a, position), spare), spare)


@lowers("bfe")
def extract_field(ctx: LoweringContext) -> None:
    a, position, length = ctx.sources(ctx.integer_type(), U32, U32)
    ctx.write(0, _field(a, position & 0xFF, length & 0xFF))


@lowers("szext")
def extend_low_bits(ctx: LoweringContext) -> None:
    a, length = ctx.sources(ctx.integer_type(), U32)
    ctx.write(0, _field(a, length.like(0), *_bit_count(ctx, length)))


@lowers("bfi")
def insert_field(ctx: LoweringContext) -> None:
    type = ctx.integer_type()
    field, base, position, length = ctx.sources(type, type, U32, U32)
    mask = _shift_left(_low_bits(base, length & 0xFF), position & 0xFF)
    ctx.write(0, (base & ~mask) | (_shift_left(field, position & 0xFF) & mask))


@lowers("bmsk")
def bit_mask(ctx: LoweringContext) -> None:
    ctx.choice("b32")
    position, length = _bit_count(ctx, *ctx.sources(U32, U32))
    ctx.write(0, _shift_left(_low_bits(position, length), position))


@lowers("prmt")
def permute_bytes(ctx: LoweringContext) -> None:
    type = ctx.integer_type()
    low, high, selectors = ctx.sources(type, type, type)
    both, chosen = pack([low, high]), []
    for i in range(4):
        selector = selectors >> 4 * i
        byte = (both >> ((selector & 7) * 8).to(both.type)).to(integer(8, signed=True))
        chosen.append((selector & 8).equals(0).select(byte, byte >> 7).view(U8))
    ctx.write(0, pack(chosen))
