"""`atom` and `red`. One thread runs at a time, so a load and a store make an atomic."""

import operator
from collections.abc import Callable

from gpuops.emulator.instructions.bits import LOGIC
from gpuops.emulator.instructions.floats import atomic_sum
from gpuops.emulator.instructions.formats import float_format, pack, unpack
from gpuops.emulator.instructions.memory import drop_cache_hints, ordering, state_space
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import Type, Value, integer
from gpuops.emulator.records import VARIABLES_END, Rights
from gpuops.emulator.sites import Strength, excuse_peeks
from gpuops.emulator.step import PLAIN_TYPES, Step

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


def _address_position(step: Step) -> int:
    return 1 if step.opcode == "atom" else 0  # `red` has no destination


def _update(step: Step, type: Type, formula: Callable[[Value], Value], count: int = 1) -> None:
    """A vector of `count` elements is one access."""
    ordering(step)
    needs = state_space(step) | Rights.WRITE
    place = step.pointer(_address_position(step), type.bits // 8, needs, Strength.ATOMIC, True)
    old = place.load(type)
    place.store(formula(old))
    if step.opcode == "atom":
        step.target.polls += 1
        parts = unpack(old, count) if count > 1 else [old]
        for destination, part in zip(step.parts(0), parts, strict=True):
            step.write(destination, part)


@lowers("atom", "red")
def integer_atomic(step: Step) -> None:
    drop_cache_hints(step)
    type = PLAIN_TYPES["b128"] if step.flag("b128") else step.integer_type()
    name = step.choice(*_UPDATES)
    operands = [step.read(each, type) for each in step.operands[_address_position(step) + 1 :]]
    _update(step, type, lambda old: _UPDATES[name](old, *operands))
    if name not in ("add", "inc", "dec", "xor"):
        excuse_peeks(step.target.sites)


@lowers("atom", "red", floats=True)
def float_atomic(step: Step) -> None:
    """A float32 sum flushes subnormals in global memory, and keeps them in shared memory."""
    drop_cache_hints(step)
    format, position = float_format(step), _address_position(step)
    sources = step.parts(position + 1)
    step.choice("add")
    step.ignore("noftz", f"v{len(sources)}")
    is_global, element = step.address(position) >= VARIABLES_END, format.bits * format.lanes
    addends = [lane for each in sources for lane in format.read(step, each)]

    def add(old: Value) -> Value:
        pairs = zip(unpack(old, len(addends)), addends, strict=True)
        return pack([atomic_sum(format, a, b, flush=is_global) for a, b in pairs])

    _update(step, integer(element * len(sources)), add, len(sources))
