"""Thread block clusters: their barrier, and distributed shared memory."""

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.native.abi import ThreadState
from gpuops.emulator.native.ir import U32, U64
from gpuops.emulator.native.sites import Site
from gpuops.emulator.runtime.clusters import address_in, arrive_in_cluster, rank_of

_NEVER_REACHED = "deadlock (some threads of the cluster never reach this barrier)"


def cluster_barrier(ctx: LoweringContext) -> None:
    ctx.ignore("aligned", "acquire", "release")
    target, thread = ctx.target, ctx.target.thread
    if ctx.choice("arrive", "wait") == "arrive":
        arrive_in_cluster(ctx.code, *ctx.code.arguments, not ctx.flag("relaxed"))
        return
    thread["cluster_waits"] = phase = thread["cluster_waits"] + 1
    site = Site(ctx.location, _NEVER_REACHED, kind="barrier")
    target.wait(ThreadState.AT_CLUSTER_BARRIER, site, operation=phase)


@lowers("mapa")
def map_address(ctx: LoweringContext) -> None:
    ctx.ignore("shared::cluster")
    type, launch = ctx.integer_type(), ctx.target.launch
    address, rank = ctx.read(1, type).to(U64), ctx.read(2, U32).to(U64)
    with ctx.code.when(rank >= launch["cluster_size"]):
        ctx.target.thread["fault_address"] = rank
        problem = "shared memory of rank {}, which the cluster does not have,"
        ctx.target.fail(problem, ctx.location, "out-of-bounds")
    ctx.write(0, address_in(launch, address, rank).to(type))


@lowers("getctarank")
def rank_of_address(ctx: LoweringContext) -> None:
    ctx.ignore("shared::cluster")
    ctx.write(0, rank_of(ctx.target.launch, ctx.read(1, ctx.integer_type()).to(U64)).to(U32))
