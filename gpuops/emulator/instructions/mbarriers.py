"""`mbarrier` and `setmaxnreg`. A relaxed arrival or wait is taken to order accesses too."""

from gpuops.emulator.async_units import mbarriers
from gpuops.emulator.async_units.register_pool import set_registers
from gpuops.emulator.async_units.stalls import Waited
from gpuops.emulator.async_units.state import MISUSE
from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.native.abi import Rights, Struct, ThreadState
from gpuops.emulator.native.async_abi import Mbarrier
from gpuops.emulator.native.ir import U32, U64, Value
from gpuops.emulator.native.sites import Site, Strength

SHARED_SPACES = ("shared", "shared::cta", "shared::cluster")
_OF_ITS_OWN_BLOCK = ("shared", "shared::cta", "test_wait", "try_wait", "cp")
_BEFORE_USE = "the other threads must pass __syncthreads() after mbarrier.init, before they use it"


def first_sites(ctx: LoweringContext, writes: bool = False) -> tuple[Site, Site]:
    """For a misuse, and for the mbarrier's own bytes, which only `init` and `inval` change."""
    ctx.target.has_async_units = True
    named = set(ctx.mnemonic.split("."))
    is_local = "shared::cluster" not in named and not named.isdisjoint(_OF_ITS_OWN_BLOCK)
    needs = Rights.SHARED if is_local else Rights.CLUSTER
    access = Site(ctx.location, size=8, needs=needs, strength=Strength.ATOMIC)
    write = Site(ctx.location, size=8, needs=Rights.SHARED | Rights.WRITE, hint=_BEFORE_USE)
    return Site(ctx.location, kind=MISUSE), write if writes else access


def _found(ctx: LoweringContext, operand: int, writes: bool = False) -> tuple[Value, int]:
    """The mbarrier's record, and the instruction's first site."""
    code, site = ctx.code, ctx.target.number(*first_sites(ctx, writes))
    record = mbarriers.find_mbarrier(code, *code.arguments, ctx.address(operand), site)
    ctx.target.require(record.differs(0))
    return record, site


def _count(ctx: LoweringContext, operand: int) -> Value:
    return ctx.read(operand, U32).to(U64)


def _give_way_if_in_vain(ctx: LoweringContext, outcome: Value) -> None:
    ctx.target.require(outcome.differs(Waited.FAULTED))
    with ctx.code.when(outcome.equals(Waited.IN_VAIN)):
        ctx.target.wait(ThreadState.POLLING, Site(ctx.location, kind=MISUSE))


@lowers("mbarrier")
def mbarrier(ctx: LoweringContext) -> None:
    ctx.ignore(*SHARED_SPACES, "b64", "relaxed", "release", "acquire", "cta", "cluster")
    code, arguments = ctx.code, ctx.code.arguments
    step = ctx.choice(
        *("init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx"),
        *("test_wait", "try_wait", "pending_count"),
    )
    if step == "init":
        site = ctx.target.number(*first_sites(ctx, writes=True))
        operands = ctx.address(0), _count(ctx, 1), site
        ctx.target.require(mbarriers.initialise(code, *arguments, *operands))
    elif step == "inval":
        ctx.target.require(mbarriers.invalidate(code, *arguments, *_found(ctx, 0, writes=True)))
    elif step.startswith("arrive"):
        _arrive(ctx, drops=step == "arrive_drop")
    elif step.endswith("_tx"):
        record, site = _found(ctx, 0)
        field = "expected_bytes" if step == "expect_tx" else "arrived_bytes"
        Struct(Mbarrier, record)[field] += _count(ctx, 1)
        ctx.target.require(mbarriers.settle(code, *arguments, record, site))
    elif step.endswith("_wait"):
        _wait(ctx)
    else:
        ctx.write(0, ctx.read(1, U64).to(U32))


def _arrive(ctx: LoweringContext, drops: bool) -> None:
    record, site = _found(ctx, 1)
    given = _count(ctx, 2) if len(ctx.operands) > 2 else 1
    counts = (1, given) if ctx.flag("expect_tx") else (given, 0)
    operands = record, *counts, drops, not ctx.flag("noComplete"), site
    state = mbarriers.arrive_on(ctx.code, *ctx.code.arguments, *operands)
    ctx.target.require(state.differs(0))
    ctx.write(0, state)


def _wait(ctx: LoweringContext) -> None:
    phase = _count(ctx, 2) if ctx.flag("parity") else ctx.read(2, U64) >> mbarriers.PHASE_SHIFT
    record, site = _found(ctx, 1)
    outcome = mbarriers.test_phase(ctx.code, *ctx.code.arguments, record, phase, site)
    ctx.write(0, outcome.equals(Waited.ENOUGH))
    _give_way_if_in_vain(ctx, outcome)


def arrive_after_copies(ctx: LoweringContext) -> None:
    """Without `.noinc` it adds the arrival that it then makes."""
    ctx.ignore(*SHARED_SPACES, "arrive", "b64")
    code, (record, site) = ctx.code, _found(ctx, 0)
    operands = record, ctx.target.copy_queue, ctx.flag("noinc"), site
    ctx.target.require(mbarriers.arrive_after_copies(code, *code.arguments, *operands))


@lowers("setmaxnreg")
def set_max_registers(ctx: LoweringContext) -> None:
    ctx.ignore("sync", "aligned", "u32")
    code, grows = ctx.code, ctx.choice("inc", "dec") == "inc"
    site = ctx.target.number(*first_sites(ctx))
    with code.loop() as granted:
        outcome = set_registers(code, *code.arguments, _count(ctx, 0), grows, site)
        code.jump_if(outcome.equals(Waited.ENOUGH), granted)
        _give_way_if_in_vain(ctx, outcome)
        ctx.target.count_loop(ctx.location)
