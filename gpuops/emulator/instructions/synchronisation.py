"""Barriers and warp operations: a thread offers its operand, waits, then reads the others'."""

import zlib

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.atomics import REDUCTIONS
from gpuops.emulator.instructions.clusters import cluster_barrier
from gpuops.emulator.native.abi import ARRIVAL, BARRIERS, SYNCWARP, WHOLE_WARP, ThreadState
from gpuops.emulator.native.ir import BOOL, S32, U32, U64, Value, ValueLike
from gpuops.emulator.native.sites import Site
from gpuops.emulator.sanitizer.undefined_values import shuffled

_NEVER_REACHED = "deadlock (some threads never reach this barrier)"
_OTHER_CALL = Site(
    (),
    "divergent barrier (the block's threads wait at different __syncthreads() calls)",
    kind="barrier",
    hint="all of a block must reach the same call; move it out of the branch, or give every "
    "thread the same number of trips",
    related="others wait",
)


def _has_lane(mask: Value, lane: Value) -> Value:
    return (mask.to(U64) >> lane.to(U64)).to(BOOL)


def _sync_lanes(ctx: LoweringContext, offered: ValueLike) -> None:
    """Waits for the lanes in the last operand to reach the same kind of instruction."""
    target, members = ctx.target, ctx.read(-1, U32)
    with ctx.code.when(~_has_lane(members, target.lane)):
        problem = "warp operation whose mask leaves out the calling lane"
        target.fail(problem, ctx.location, "warp-mask")
    problem = "deadlock (a lane in this warp operation's mask never reaches it)"
    target.wait(
        ThreadState.AT_WARP_OPERATION,
        Site(ctx.location, problem, kind="warp-mask"),
        operation=SYNCWARP if ctx.opcode == "bar" else zlib.crc32(ctx.mnemonic.encode()),
        members=members,
        offered=offered,
    )


def sync_warp(ctx: LoweringContext) -> None:
    """As `__syncwarp()`, within an instruction that is `.sync.aligned`."""
    problem = "deadlock (a lane of the warp never reaches this aligned instruction)"
    site = Site(ctx.location, problem, kind="warp-mask")
    ctx.target.wait(ThreadState.AT_WARP_OPERATION, site, operation=SYNCWARP, members=WHOLE_WARP)


def _published(ctx: LoweringContext, lane: Value) -> Value:
    return ctx.target.thread.neighbour(lane.to(U64) - ctx.target.lane)["published"]


def _write_results(ctx: LoweringContext, *values: Value) -> None:
    """Writes `d` or `d|p`."""
    for destination, value in zip(ctx.parts(0), values, strict=False):
        ctx.write(destination, value)


@lowers("bar", "barrier")
def barrier(ctx: LoweringContext) -> None:
    if ctx.flag("cluster"):
        cluster_barrier(ctx)
        return
    is_aligned = ctx.opcode == "bar" or "aligned" in ctx.modifiers
    ctx.ignore("cta", "aligned")
    if ctx.flag("arrive"):
        _arrive(ctx)
        return
    reduces = ctx.choice("sync", "red") == "red"
    if ctx.flag("warp"):
        _sync_lanes(ctx, 0)
        return
    number, *count = ctx.operands[1:-1] if reduces else ctx.operands
    is_syncthreads = is_aligned and number == "0" and not count
    ctx.target.wait(
        ThreadState.AT_BARRIER,
        Site(ctx.location, _NEVER_REACHED, kind="barrier"),
        operation=ctx.read(number, U32),
        members=ctx.read(count[0], U32) if count else 0,
        offered=ctx.read(-1, BOOL) if reduces else 0,
        # By its lines, since the compiler may make several instructions of one call.
        call=zlib.crc32(repr(ctx.location).encode()) + 1 if is_syncthreads else 0,
    )
    ctx.target.number(_OTHER_CALL._replace(location=ctx.location))
    if reduces:
        ctx.ignore("u32", "pred")
        votes, voters = ctx.target.thread["votes"], ctx.target.thread["group"]
        outcomes = {"popc": votes, "and": votes.equals(voters), "or": votes.differs(0)}
        ctx.write(0, outcomes[ctx.choice(*outcomes)])


def _arrive(ctx: LoweringContext) -> None:
    """A warp arrives as one, so its lanes wait for each other and for no one else."""
    ctx.target.wait(
        ThreadState.AT_WARP_OPERATION,
        Site(ctx.location, _NEVER_REACHED, kind="barrier"),
        operation=ctx.read(0, U32).to(U64) % BARRIERS + ARRIVAL,
        members=WHOLE_WARP,
        offered=ctx.read(1, U32),
    )
    problem = "second arrival of a warp at barrier {} before it has completed"
    hint = "wait on a second barrier until the other warps have passed this one"
    ctx.target.number(Site(ctx.location, problem, kind="barrier", hint=hint))


@lowers("shfl")
def shuffle(ctx: LoweringContext) -> None:
    ctx.choice("sync")
    ctx.choice("b32")
    mode = ctx.choice("up", "down", "bfly", "idx")
    _sync_lanes(ctx, ctx.read(1, U32))

    lane, b, c = ctx.target.lane.to(S32), ctx.read(2, S32) & 31, ctx.read(3, S32)
    segment_mask = (c >> 8) & 31
    segment = lane & segment_mask
    limit = segment | (c & 31 & ~segment_mask)
    wanted = {
        "up": lane - b,
        "down": lane + b,
        "bfly": lane ^ b,
        "idx": segment | (b & ~segment_mask),
    }
    in_range = wanted[mode] >= limit if mode == "up" else wanted[mode] <= limit
    source = in_range.select(wanted[mode], lane)
    _write_results(ctx, shuffled(ctx.code, *ctx.code.arguments, source.to(U64)), in_range)


@lowers("vote")
def vote(ctx: LoweringContext) -> None:
    ctx.choice("sync")
    ctx.ignore("pred", "b32")
    _sync_lanes(ctx, ctx.read(1, BOOL))
    votes, group = ctx.target.thread["votes"], ctx.target.thread["group"]
    outcomes = {
        "ballot": votes,
        "all": votes.equals(group),
        "any": votes.differs(0),
        "uni": votes.equals(group) | votes.equals(0),
    }
    ctx.write(0, outcomes[ctx.choice(*outcomes)])


@lowers("match")
def match(ctx: LoweringContext) -> None:
    ctx.choice("sync")
    _sync_lanes(ctx, ctx.read(1, ctx.integer_type()))
    thread, alike = ctx.target.thread, ctx.code.cell(U64, 0)
    with ctx.code.each_bit(thread["group"]) as lane:
        alike.set(alike.get() | (_published(ctx, lane).equals(thread["published"]).to(U64) << lane))
    if ctx.choice("any", "all") == "any":
        ctx.write(0, alike.get())
    else:
        unanimous = alike.get().equals(thread["group"])
        _write_results(ctx, unanimous.select(alike.get(), 0), unanimous)


@lowers("redux")
def reduce_across_warp(ctx: LoweringContext) -> None:
    ctx.choice("sync")
    type, combine = ctx.integer_type(), REDUCTIONS[ctx.choice(*REDUCTIONS)]
    _sync_lanes(ctx, ctx.read(1, type))
    thread = ctx.target.thread
    total = ctx.code.cell(type, thread["published"].to(type))
    others = thread["group"] ^ (ctx.code.constant(U64, 1) << ctx.target.lane)
    with ctx.code.each_bit(others) as lane:
        total.set(combine(total.get(), _published(ctx, lane).to(type)))
    ctx.write(0, total.get())


@lowers("elect")
def elect(ctx: LoweringContext) -> None:
    ctx.choice("sync")
    _sync_lanes(ctx, 0)
    leader = ctx.target.thread["group"].trailing_zeros()
    _write_results(ctx, leader, leader.equals(ctx.target.lane))


@lowers("activemask")
def active_mask(ctx: LoweringContext) -> None:
    ctx.choice("b32")
    ctx.target.wait(ThreadState.AT_ACTIVEMASK, Site(ctx.location, "deadlock", kind="warp-mask"))
    ctx.write(0, ctx.target.thread["group"])
