"""Moves, loads, stores and addresses."""

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.formats import pack, unpack
from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.ir import U64, Type, Value, integer
from gpuops.emulator.native.sites import MemoryScope, Semantics, Site, Strength
from gpuops.emulator.runtime.access import region_of
from gpuops.emulator.runtime.proxies import pass_proxy_fence
from gpuops.emulator.sanitizer.races import fence

_SPACES = {
    "global": Rights.GLOBAL,
    "const": Rights.CONST,
    "shared": Rights.SHARED,
    "shared::cta": Rights.SHARED,
    "shared::cluster": Rights.CLUSTER,
    "local": Rights.LOCAL,
    "param": Rights.PARAM,
    "param::entry": Rights.PARAM,
    "param::func": Rights.PARAM,
}
_ORDERS = {
    "relaxed": Semantics.NONE,
    "acquire": Semantics.ACQUIRES,
    "release": Semantics.RELEASES,
    **dict.fromkeys(["acq_rel", "sc"], Semantics.ACQUIRES | Semantics.RELEASES),
}
_SCOPES = {"cta": MemoryScope.BLOCK, "cluster": MemoryScope.CLUSTER}
_SCOPES |= dict.fromkeys(["gl", "gpu", "sys"], MemoryScope.DEVICE)
# There is no cache, so none of these changes a result.
_CACHE_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L2::64B", "L2::128B", "L2::256B"),
    *(f"L1::evict_{when}" for when in ("normal", "unchanged", "first", "last")),
    "L1::no_allocate",
)


def state_space(ctx: LoweringContext) -> Rights:
    return _SPACES.get(ctx.option(*_SPACES) or "", Rights.GENERIC)


def _scope(ctx: LoweringContext) -> MemoryScope:
    return _SCOPES[ctx.option(*_SCOPES) or "gpu"]


def ordering(ctx: LoweringContext, is_read: bool) -> tuple[Strength, Semantics]:
    """Claims the memory order and scope of an access. `is_read` if its value is used."""
    ctx.ignore("weak", "mmio")
    order, scope = ctx.option(*_ORDERS), _scope(ctx)
    if order or ctx.opcode in ("atom", "red"):
        observes = Semantics.OBSERVES if is_read else Semantics.NONE
        return Strength(Strength.BLOCK_ATOMIC + scope), _ORDERS[order or "relaxed"] | observes
    if ctx.option("volatile", "cv"):
        return Strength.VOLATILE, Semantics.NONE
    return Strength.PLAIN, Semantics.BYPASSES_L1 if "cg" in ctx.modifiers else Semantics.NONE


def note_poll(ctx: LoweringContext) -> None:
    """A loop around this read gives way to other threads, and in time to other blocks."""
    ctx.target.polls += 1
    if ".shared" not in ctx.mnemonic:
        ctx.target.launch["flag_reads"] += 1


def drop_cache_hints(ctx: LoweringContext) -> None:
    ctx.ignore(*_CACHE_HINTS)
    if ctx.flag("L2::cache_hint"):
        ctx.operands = ctx.operands[:-1]  # the policy


@lowers("mov")
def move(ctx: LoweringContext) -> None:
    """Copies a value, packs `{a, b}` into one, or unpacks one into `{a, b}`."""
    type, destinations, sources = ctx.plain_type(), ctx.parts(0), ctx.parts(1)
    if len(sources) > 1:
        value = pack([ctx.read(source, integer(type.bits // len(sources))) for source in sources])
    else:
        value = ctx.read(sources[0], type).view(integer(type.bits))
    for destination, part in zip(destinations, unpack(value, len(destinations)), strict=True):
        ctx.write(destination, part)


def _places(
    ctx: LoweringContext, address: int, count: int, writes: bool
) -> tuple[Type, list[Value]]:
    """The type and host pointer of each element. A vector is checked as one access."""
    order = ordering(ctx, is_read=not writes)
    drop_cache_hints(ctx)
    ctx.ignore(f"v{count}")
    type = ctx.plain_type()
    needs = state_space(ctx) | (Rights.WRITE if writes else Rights.GENERIC)
    start = ctx.pointer(address, count * type.bits // 8, needs, *order)
    return type, [start.offset(i * type.bits // 8) if i else start for i in range(count)]


@lowers("ld", "ldu")
def load(ctx: LoweringContext) -> None:
    destinations = ctx.parts(0)
    if not {"relaxed", "acquire"}.isdisjoint(ctx.modifiers):
        note_poll(ctx)
    ctx.target.polls += not {"volatile", "cv", "cg"}.isdisjoint(ctx.modifiers)
    type, places = _places(ctx, 1, len(destinations), writes=False)
    for destination, place in zip(destinations, places, strict=True):
        ctx.write(destination, place.load(type))


@lowers("st")
def store(ctx: LoweringContext) -> None:
    sources = ctx.parts(1)
    type, places = _places(ctx, 0, len(sources), writes=True)
    for source, place in zip(sources, places, strict=True):
        if source != "_":
            place.store(ctx.read(source, type))


@lowers("cvta")
def convert_address(ctx: LoweringContext) -> None:
    """An address is the same number in every space."""
    ctx.ignore("to")
    ctx.choice(*_SPACES)
    ctx.write(0, ctx.read(1, ctx.integer_type()))


@lowers("isspacep")
def is_in_space(ctx: LoweringContext) -> None:
    region = region_of(ctx.target.launch, ctx.read(1, U64))
    ctx.write(0, (region["rights"] & _SPACES[ctx.choice(*_SPACES)]).differs(0))


@lowers("membar", "fence")
def order_memory(ctx: LoweringContext) -> None:
    """One that only acquires or only releases is taken to do both."""
    ctx.ignore(*_ORDERS, "mbarrier_init", *(f"sync_restrict::shared::{to}" for to in _SCOPES))
    scope, launch = _scope(ctx), ctx.target.launch.address
    if not ctx.flag("proxy"):
        ctx.target.number(Site(ctx.location, semantics=Semantics.RELEASES))
        fence(ctx.code, launch, ctx.target.thread["index"], scope)
    elif ctx.choice("async", "async::generic", "tensormap::generic", "alias").startswith("async"):
        if not ctx.flag("global"):
            pass_proxy_fence(ctx.code, launch)
        ctx.ignore(*_SPACES)


@lowers("prefetch", "prefetchu")
def prefetch(ctx: LoweringContext) -> None:
    ctx.ignore("global", "local", "L1", "L2", "L2::evict_last", "L2::evict_normal")
    ctx.ignore("tensormap", "const", "param")


@lowers("createpolicy")
def create_cache_policy(ctx: LoweringContext) -> None:
    ctx.choice("fractional", "range")
    priorities = ("last", "normal", "first", "unchanged")
    ctx.ignore("global", "b64", *(f"L2::evict_{priority}" for priority in priorities))
    ctx.write(0, ctx.code.constant(U64, 0))
