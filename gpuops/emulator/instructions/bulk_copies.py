"""`cp.async.bulk` and `cp.reduce.async.bulk` with their tensor forms, `st.async`, `tensormap`."""

from gpuops.emulator.async_units.boxes import describe_box, describe_row
from gpuops.emulator.async_units.bulk_groups import finish_groups, start_store
from gpuops.emulator.async_units.mbarriers import start_load, start_multicast
from gpuops.emulator.async_units.reductions import BULK_REDUCTIONS, reduction_number
from gpuops.emulator.async_units.state import draft_transfer
from gpuops.emulator.async_units.tensor_maps import CHUNK_BYTES, MAP_BYTES, ElementType, MapFields
from gpuops.emulator.async_units.transfers import PIECE_SIZES
from gpuops.emulator.codegen.context import PLAIN_TYPES, LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.formats import pack
from gpuops.emulator.instructions.mbarriers import SHARED_SPACES, first_sites
from gpuops.emulator.instructions.memory import drop_cache_hints, state_space
from gpuops.emulator.instructions.synchronisation import sync_warp
from gpuops.emulator.native.abi import Rights, Struct
from gpuops.emulator.native.async_abi import MAX_RANK, BulkGroups
from gpuops.emulator.native.ir import S32, U16, U32, U64, U128, Value, integer
from gpuops.emulator.native.sites import Semantics, Site, Strength
from gpuops.emulator.ptx.operands import members, parse_literal
from gpuops.emulator.ptx.syntax import UnsupportedPtx

_TRACKED = "mbarrier::complete_tx::bytes"
_RANKS = {f"{rank}d": rank for rank in range(1, MAX_RANK + 1)}
_TYPES = {type.name: type for type in ElementType} | {
    "b32": ElementType.u32,
    "b64": ElementType.u64,
}
_FIELDS = [name for name, *_ in MapFields._fields_]
_LOAD_HINT = (
    "wait on the copy's mbarrier first, in a loop, with a parity that is 0 at first and flips at "
    "each use; and refill a stage only once all its readers have read it and released it"
)
_STORE_HINT = (
    "the thread that issued the store must run cp.async.bulk.commit_group and then wait_group "
    "without .read; other threads then pass a barrier"
)
_SOURCE_HINT = (
    "write a copy's source before a barrier that precedes the copy, and not again until a barrier "
    "after its wait, which for a store is the issuer's commit_group and wait_group.read"
)


def bulk_copy(ctx: LoweringContext) -> None:
    code, step = ctx.code, ctx.option("commit_group", "wait_group", "prefetch")
    drop_cache_hints(ctx)
    if step == "commit_group":
        Struct(BulkGroups, ctx.target.bulk_groups)["committed"] += 1
    elif step == "wait_group":
        groups = Struct(BulkGroups, ctx.target.bulk_groups)
        end = groups["committed"] - ctx.read(0, U64).at_most(groups["committed"])
        lands = not ctx.flag("read")
        ctx.target.require(finish_groups(code, *code.arguments, groups.address, end, lands))
    elif step == "prefetch":
        ctx.ignore("tensor", "L2", "global", "tile", *_RANKS)
    else:
        _start(ctx)


def _draft(ctx: LoweringContext, to: Rights, source: Rights, reduction: int) -> Struct:
    """Its sites are in the order that `transfers.py` counts on."""
    hint = _STORE_HINT if to == Rights.GLOBAL else _LOAD_HINT
    write = Site(ctx.location, needs=to | Rights.WRITE, hint=hint)
    landing = write._replace(semantics=Semantics.LANDS)
    accesses = [
        Site(ctx.location, needs=source, hint=_SOURCE_HINT, semantics=Semantics.BYPASSES_L1),
        write._replace(strength=Strength.IN_FLIGHT),
        landing._replace(strength=Strength.ATOMIC, updates=True) if reduction else landing,
    ]
    pieces = [access._replace(size=size) for access in accesses for size in PIECE_SIZES]
    site = ctx.target.number(*first_sites(ctx), Site(ctx.location, size=CHUNK_BYTES), *pieces)
    draft = draft_transfer(ctx.code.constant(U64, site))
    draft["is_load"], draft["reduction"] = to != Rights.GLOBAL, reduction
    return draft


def _start(ctx: LoweringContext) -> None:
    code, target = ctx.code, ctx.target
    is_load = ctx.choice(_TRACKED, "bulk_group") == _TRACKED
    reduction = reduction_number(ctx.choice(*BULK_REDUCTIONS)) if ctx.flag("reduce") else 0
    to, source = state_space(ctx), state_space(ctx)
    if is_load and source == Rights.SHARED:  # another block will read it
        source = Rights.CLUSTER
    transfer, (near, far) = _draft(ctx, to, source, reduction), (0, 1) if is_load else (1, 0)
    transfer["tile"] = ctx.address(near)
    if is_tensor := ctx.flag("tensor"):
        target.require(_describe_box(ctx, transfer, far))
    else:
        ctx.ignore("noftz")
        row = ctx.address(far), ctx.read(2, U32).to(U64), _TYPES[ctx.option(*_TYPES) or "u8"]
        target.require(describe_row(code, target.thread.address, transfer.address, *row))
    start, barrier = (*code.arguments, transfer.address), 2 if is_tensor else 3
    if ctx.flag("multicast::cluster"):
        ranks = ctx.read(barrier + 1, U16).to(U64)
        target.require(start_multicast(code, *start, ctx.address(barrier), ranks))
    elif is_load:
        target.require(start_load(code, *start, ctx.address(barrier)))
    else:
        target.require(start_store(code, *code.arguments, target.bulk_groups, transfer.address))


@lowers("st.async", "red.async")
def send_value(ctx: LoweringContext) -> None:
    """To another block's shared memory, as a transfer that carries its value."""
    sources = ctx.parts(1)
    ctx.ignore("async", "weak", "relaxed", "cluster", "shared::cluster", f"v{len(sources)}")
    ctx.choice(_TRACKED)
    reduction = reduction_number(ctx.choice(*BULK_REDUCTIONS)) if ctx.opcode == "red" else 0
    name = ctx.choice(*_TYPES)
    value = pack(
        [
            ctx.read(source, PLAIN_TYPES[name]).view(integer(8 * _TYPES[name].size))
            for source in sources
        ]
    )
    transfer = _draft(ctx, Rights.CLUSTER, Rights.GENERIC, reduction)
    transfer["tile"], transfer["type"] = ctx.address(0), _TYPES[name]
    transfer["bytes"] = value.type.bits // 8
    transfer.field("fill").store(value)
    ctx.target.require(start_load(ctx.code, *ctx.code.arguments, transfer.address, ctx.address(2)))


def _describe_box(ctx: LoweringContext, transfer: Struct, operand: int) -> Value:
    """From `[map, {x, y}]`."""
    ctx.ignore("tile")
    code, rank = ctx.code, _RANKS[ctx.choice(*_RANKS)]
    tensor_map, *starts = members(ctx.operands[operand].strip("[]"))
    for axis, start in enumerate(starts[:rank]):
        transfer.item("starts", code.constant(U64, axis)).set(ctx.read(start, S32).to(U64))
    ctx.operands = [*ctx.operands, f"[{tensor_map}]"]
    return describe_box(code, *code.arguments, transfer.address, ctx.address(-1), rank)


@lowers("tensormap")
def tensor_map(ctx: LoweringContext) -> None:
    if ctx.choice("replace", "cp_fenceproxy") == "replace":
        _replace_field(ctx)
    else:
        _publish(ctx)


def _replace_field(ctx: LoweringContext) -> None:
    ctx.ignore("tile", "b1024")
    name, type = ctx.choice(*_FIELDS), ctx.integer_type()
    size, offset = type.bits // 8, getattr(MapFields, name).offset
    if len(ctx.operands) == 3:
        offset += size * (parse_literal(ctx.operands[1], 32, floating=False) or 0)
    if name == "interleave_layout" and parse_literal(ctx.operands[1], 32, floating=False):
        raise UnsupportedPtx("interleaved layouts are not supported")
    if offset < getattr(MapFields, name).offset + getattr(MapFields, name).size:
        site = Site(ctx.location, size=size, needs=state_space(ctx) | Rights.WRITE)
        ctx.target.access(ctx.address(0) + offset, site).store(ctx.read(-1, type))
    ctx.ignore("global", *SHARED_SPACES)


def _publish(ctx: LoweringContext) -> None:
    """A whole warp makes one copy."""
    ctx.ignore("global", "shared::cta", "tensormap::generic", "release", "sync", "aligned")
    ctx.ignore("cta", "cluster", "gpu", "sys")
    code, target = ctx.code, ctx.target
    read = Site(ctx.location, size=CHUNK_BYTES, needs=Rights.SHARED)
    write = read._replace(needs=Rights.GLOBAL | Rights.WRITE)
    sync_warp(ctx)
    to, source = ctx.address(0), ctx.address(1)
    is_leader = target.thread["group"].trailing_zeros().equals(target.lane)
    with code.when(is_leader), code.count(0, MAP_BYTES, CHUNK_BYTES) as at:
        chunk = target.access(source + at, read).load(U128)
        target.access(to + at, write).store(chunk)
    sync_warp(ctx)
