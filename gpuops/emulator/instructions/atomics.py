"""`atom` and `red`. Threads that share memory run one at a time, so a load and a store will do."""

import operator
from collections.abc import Callable

from gpuops.emulator.codegen.context import PLAIN_TYPES, LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.bits import LOGIC
from gpuops.emulator.instructions.floats import atomic_sum
from gpuops.emulator.instructions.formats import float_format, pack, unpack
from gpuops.emulator.instructions.memory import drop_cache_hints, note_poll, ordering, state_space
from gpuops.emulator.native.abi import VARIABLES_END, Rights
from gpuops.emulator.native.ir import Type, Value, integer
from gpuops.emulator.native.sites import Semantics

REDUCTIONS: dict[str, Callable[..., Value]] = {
    **LOGIC,
    "add": operator.add,
    "min": Value.at_most,
    "max": Value.at_least,
}
_UPDATES: dict[str, Callable[..., Value]] = {
    **REDUCTIONS,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: old.equals(expected).select(new, old),
    "inc": lambda old, limit: (old >= limit).select(0, old + 1),
    "dec": lambda old, limit: (old.equals(0) | (old > limit)).select(limit, old - 1),
}


def _address_position(ctx: LoweringContext) -> int:
    return 1 if ctx.opcode == "atom" else 0  # `red` has no destination


def _update(
    ctx: LoweringContext, type: Type, formula: Callable[[Value], Value], count: int = 1
) -> None:
    """A vector of `count` elements is one access."""
    is_used = ctx.opcode == "atom" and set(ctx.parts(0)) != {"_"}
    strength, semantics = ordering(ctx, is_used)
    if semantics == Semantics.OBSERVES and {"cas", "exch"} & set(ctx.mnemonic.split(".")):
        semantics |= Semantics.MAY_LOCK
    order = strength, semantics
    needs = state_space(ctx) | Rights.WRITE
    place = ctx.pointer(_address_position(ctx), type.bits // 8, needs, *order, updates=True)
    old = place.load(type)
    place.store(formula(old))
    if is_used:
        note_poll(ctx)
        parts = unpack(old, count) if count > 1 else [old]
        for destination, part in zip(ctx.parts(0), parts, strict=True):
            ctx.write(destination, part)


@lowers("atom", "red")
def integer_atomic(ctx: LoweringContext) -> None:
    drop_cache_hints(ctx)
    type = PLAIN_TYPES["b128"] if ctx.flag("b128") else ctx.integer_type()
    name = ctx.choice(*_UPDATES)
    operands = [ctx.read(source, type) for source in ctx.operands[_address_position(ctx) + 1 :]]
    _update(ctx, type, lambda old: _UPDATES[name](old, *operands))


@lowers("atom", "red", floats=True)
def float_atomic(ctx: LoweringContext) -> None:
    """A float32 sum flushes subnormals in global memory, and keeps them in shared memory."""
    drop_cache_hints(ctx)
    format, position = float_format(ctx), _address_position(ctx)
    sources = ctx.parts(position + 1)
    ctx.choice("add")
    ctx.ignore("noftz", f"v{len(sources)}")
    is_global, element = ctx.address(position) >= VARIABLES_END, format.bits * format.lanes
    addends = [lane for source in sources for lane in format.read(ctx, source)]

    def add(old: Value) -> Value:
        pairs = zip(unpack(old, len(addends)), addends, strict=True)
        return pack([atomic_sum(format, a, b, flush=is_global) for a, b in pairs])

    _update(ctx, integer(element * len(sources)), add, len(sources))
