"""`cp.async`, and the way to its bulk and mbarrier forms."""

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.bulk_copies import bulk_copy
from gpuops.emulator.instructions.mbarriers import arrive_after_copies
from gpuops.emulator.instructions.memory import drop_cache_hints
from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.ir import BOOL, U32, U64, Value
from gpuops.emulator.native.sites import Semantics, Site, Strength
from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.runtime.async_copies import commit_group, finish_copies, start_copy

_WAIT = (
    "wait for the copy first, with cp.async.wait_group or __pipeline_wait_prior(), whose count is "
    "the groups that may still be pending; for another thread's copy, then pass a barrier"
)


@lowers("cp")
def copy(ctx: LoweringContext) -> None:
    ctx.choice("async")
    if form := ctx.option("bulk", "mbarrier"):
        (bulk_copy if form == "bulk" else arrive_after_copies)(ctx)
        return
    code, queue = ctx.code, ctx.target.copy_queue
    step = ctx.choice("ca", "cg", "commit_group", "wait_group", "wait_all")
    if step in ("ca", "cg"):
        _start(ctx, queue)
    if step in ("commit_group", "wait_all"):
        commit_group(queue)
    if step in ("wait_group", "wait_all"):
        left = ctx.read(0, U64) if step == "wait_group" else 0
        ctx.target.require(finish_copies(code, *code.arguments, queue, left))


def copy_size(ctx: LoweringContext) -> tuple[int, Value]:
    """The bytes that are written, and those of them that come from the source and are not zeros."""
    drop_cache_hints(ctx)
    size = parse_literal(ctx.operands[2], 32, floating=False)
    if size is None or size not in (4, 8, 16):
        raise UnsupportedPtx("it copies 4, 8 or 16 bytes")
    register = ctx.scope.find_register(ctx.operands[-1].removeprefix("!"))
    if register and register[1] == 1:  # which says to ignore the source
        return size, ctx.read(-1, BOOL).select(0, ctx.code.constant(U64, size))
    return size, ctx.read(-1, U32).to(U64)


def _start(ctx: LoweringContext, queue: Value) -> None:
    ctx.choice("shared", "shared::cta")
    ctx.choice("global")
    code, (size, present) = ctx.code, copy_size(ctx)
    write = Site(ctx.location, size=size, needs=Rights.SHARED | Rights.WRITE)
    site = ctx.target.number(
        write._replace(semantics=Semantics.LANDS),
        Site(ctx.location, size=size, needs=Rights.GLOBAL),
        Site(ctx.location, size=1, needs=Rights.GLOBAL),
        write._replace(strength=Strength.IN_FLIGHT, hint=_WAIT),
    )
    places = ctx.address(0), ctx.address(1)
    ctx.target.require(start_copy(code, *code.arguments, queue, *places, size, present, site))
