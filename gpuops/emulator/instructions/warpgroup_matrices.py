"""`wgmma`, whose products and waits join a warpgroup's batch, and the checks of its registers.

A thread counts the groups that it has committed, and those that it has waited for. A register that
`ptx/in_flight.py` watches has a tag: the count at which it lands, its wgmma's site, and the uses
that are forbidden until then.
"""

import ctypes
from collections.abc import Hashable
from functools import reduce

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.matrices import (
    fragment_destinations,
    fragment_sources,
    require_operands,
    staged,
)
from gpuops.emulator.native.abi import WARPGROUP_INSTRUCTIONS, Rights
from gpuops.emulator.native.ir import BOOL, U32, U64, Value
from gpuops.emulator.native.sites import Site
from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.sanitizer.warpgroups import checks_races
from gpuops.emulator.tensor_cores.descriptors import PIECE_BYTES
from gpuops.emulator.tensor_cores.forms import warpgroup_product
from gpuops.emulator.tensor_cores.warpgroups import (
    OPERANDS,
    PendingProduct,
    WgmmaOption,
    WgmmaSite,
)

_COMMITTED, _LANDED, _FENCED = "wgmma groups committed", "wgmma groups landed", "wgmma fenced"
_QUEUE = "wgmma queue", 8 * ctypes.sizeof(PendingProduct)
_NO_READ, _NO_WRITE, _SITE_SHIFT, _LANDING_SHIFT = 1, 2, 2, 32  # of a tag

_READ_HINT = (
    "wgmma reads shared memory at any time from its issue to the wgmma.wait_group that covers it; "
    "wait at a barrier for the writes before it, and let the next ones begin only after every "
    "warpgroup that reads the tile has passed that wait"
)
_WAIT_HINT = (
    "first run wgmma.commit_group, and then a wgmma.wait_group N with at least N groups committed "
    "after this one. If the source does, the compiler has moved the use or reused the register; "
    'pin it after the wait with asm volatile("" : "+r"(x) :: "memory"), or "+f" for a float'
)
_FAULTS = {
    WgmmaSite.OVERWRITTEN: ("race", "wgmma whose operand changed before its wait", _READ_HINT),
    WgmmaSite.DESCRIPTORS_DIFFER: (
        "warp-mask",
        "wgmma whose matrix descriptors differ within the warpgroup",
        "all 128 threads give the descriptors of the whole tiles; compute them from the "
        "warpgroup's index, not the warp's",
    ),
    WgmmaSite.STEPS_DIFFER: (
        "warp-mask",
        "wgmma whose scale-d or count of committed groups differs within the warpgroup",
        "all 128 threads must run each wgmma.commit_group, and give the same scale-d",
    ),
    WgmmaSite.UNFENCED: (
        "fault",
        "wgmma with no wgmma.fence before it",
        "run wgmma.fence in all 128 threads before the first wgmma, and whenever other "
        "instructions have used its registers",
    ),
}


@lowers("wgmma")
def warpgroup_instruction(ctx: LoweringContext) -> None:
    batch, registers = ctx.target.matrices, ctx.target.registers
    step = ctx.choice("mma_async", "fence", "commit_group", "wait_group", "track")
    if step == "track":
        actions = {"issue": _tag, "move": _move_tags, "use": _check_use}
        actions[ctx.choice(*actions)](ctx)
        return
    ctx.choice("sync")
    ctx.choice("aligned")
    batch.turn_to(WARPGROUP_INSTRUCTIONS)
    if step == "mma_async":
        _start(ctx)
    elif step == "wait_group":
        _wait(ctx)
    elif step == "fence":
        registers.write(_FENCED, ctx.code.constant(U64, WgmmaOption.IS_FENCED))
    else:
        registers.write(_COMMITTED, registers.read(_COMMITTED, U64) + 1)


def _is_chosen(ctx: LoweringContext, operand: str, usual: int, chosen: int) -> bool:
    value = parse_literal(operand, 32, floating=False)
    if value not in (usual, chosen % (1 << 32)):
        raise UnsupportedPtx(f"the operand {operand} is neither {usual} nor {chosen}")
    return value != usual


def _start(ctx: LoweringContext) -> None:
    """`d, a, b, scale-d`, then the scales of floats, and then the transposes of descriptors."""
    form, target = warpgroup_product(ctx.mnemonic), ctx.target
    ctx.modifiers = []  # the form has claimed them
    share, in_registers = form.of_warp(), "".join(ctx.operands[1:2]).startswith("{")
    transposes = [WgmmaOption.TRANSPOSES_A, WgmmaOption.TRANSPOSES_B][in_registers:]
    require_operands(ctx, 4 + 2 * (form.d_type != "s32") + len(transposes) * form.can_transpose)
    negations = sum(_is_chosen(ctx, scale, 1, -1) for scale in ctx.operands[4:6])
    options = WgmmaOption.A_IN_REGISTERS * in_registers | WgmmaOption.NEGATES * (negations % 2)
    for option, operand in zip(transposes, ctx.operands[6:], strict=False):
        options |= option * _is_chosen(ctx, operand, 0, 1)
    scalars = {
        "group": target.registers.read(_COMMITTED, U64),
        "options": ctx.read(3, BOOL).to(U64) | options | target.registers.read(_FENCED, U64),
        "a": ctx.code.constant(U64, 0) if in_registers else ctx.read(1, U64),
        "b": ctx.read(2, U64),
    }
    read = [staged(ctx, (name, target.matrices.size), scalars[name]) for name in OPERANDS[1:]]
    read += fragment_sources(ctx, 1, share.a) if in_registers else []
    accumulators, site = fragment_destinations(ctx, share.d), target.number(*_sites(ctx))
    target.matrices.add(
        ctx.mnemonic, site, ctx.location, [_QUEUE, *read, *accumulators], accumulators
    )


def _sites(ctx: LoweringContext) -> list[Site]:
    read = Site(
        ctx.location, size=PIECE_BYTES, needs=Rights.SHARED, hint=_READ_HINT, by_warpgroup=True
    )
    sites = {WgmmaSite.READ: read, WgmmaSite.LATE_READ: read}
    for fault, (kind, problem, hint) in _FAULTS.items():
        sites[fault] = Site(ctx.location, problem, kind=kind, hint=hint)
    return [sites[site] for site in WgmmaSite]


def _wait(ctx: LoweringContext) -> None:
    require_operands(ctx, 1)
    if (left := parse_literal(ctx.operands[0], 32, floating=False)) is None:
        raise UnsupportedPtx("it takes a constant")
    batch, registers = ctx.target.matrices, ctx.target.registers
    landed = registers.read(_COMMITTED, U64).at_least(left) - left
    registers.write(_LANDED, landed.at_least(registers.read(_LANDED, U64)))
    batch.add(
        ctx.mnemonic, 0, ctx.location, [_QUEUE, staged(ctx, ("group", batch.size), landed)], []
    )


def _tags(ctx: LoweringContext) -> tuple[list[Hashable], list[Hashable]]:
    """Of the registers that the next instruction writes, and of those that it reads."""
    require_operands(ctx, 2)
    written, read = ([("tag", ctx.register_key(name)) for name in ctx.parts(i)] for i in (0, 1))
    return [*written], [*read]


def _tag(ctx: LoweringContext) -> None:
    registers, (accumulators, inputs) = ctx.target.registers, _tags(ctx)
    landing = (registers.read(_COMMITTED, U64) + 1) << _LANDING_SHIFT
    tag = landing | ctx.target.number(Site(ctx.location)) << _SITE_SHIFT
    for keys, value in (inputs, tag | _NO_WRITE), (accumulators, tag | (_NO_READ | _NO_WRITE)):
        for key in keys:
            registers.write(key, value)


def _latest(ctx: LoweringContext, keys: list[Hashable], forbidding: int) -> Value:
    """The tag that lands last, of those that forbid all these uses. Zero if there is none."""
    tags = (ctx.target.registers.read(key, U64) for key in keys)
    chosen = ((tag & forbidding).equals(forbidding).select(tag, 0) for tag in tags)
    return reduce(Value.at_least, chosen, ctx.code.constant(U64, 0))


def _is_in_flight(ctx: LoweringContext, tag: Value) -> Value:
    return tag >> _LANDING_SHIFT > ctx.target.registers.read(_LANDED, U64)


def _require_landed(ctx: LoweringContext, tag: Value, use: str) -> None:
    code, problem = ctx.code, f"{use} before the wgmma.wait_group that covers it"
    related = "its wgmma is"
    site = Site(ctx.location, problem, kind="race", hint=_WAIT_HINT, related=related)
    with code.when(_is_in_flight(ctx, tag)):
        ctx.target.thread["site"] = ctx.target.number(site)
        ctx.target.thread["fault_address"] = tag.to(U32) >> _SITE_SHIFT
        ctx.target.require(~checks_races(code, ctx.target.launch.address))


def _check_use(ctx: LoweringContext) -> None:
    written, read = _tags(ctx)
    if read:
        _require_landed(ctx, _latest(ctx, read, _NO_READ), "read of a wgmma's accumulator")
    if written:
        _require_landed(ctx, _latest(ctx, written, _NO_WRITE), "write to a wgmma's register")
    for key in written:
        ctx.target.registers.write(key, ctx.code.constant(U64, 0))


def _move_tags(ctx: LoweringContext) -> None:
    """Once an accumulator is copied, either register may be the one that ptxas keeps."""
    registers, (written, read) = ctx.target.registers, _tags(ctx)
    copied = _latest(ctx, read, _NO_READ)
    replaced = _is_in_flight(ctx, copied).select(0, _latest(ctx, written, _NO_READ | _NO_WRITE))
    _require_landed(ctx, replaced, "write to a wgmma's register")
    for key in read:
        tag = registers.read(key, U64)
        registers.write(key, (tag & _NO_READ).differs(0).select(tag & ~_NO_WRITE, tag))
    for key in written:
        registers.write(key, copied & ~_NO_WRITE)
