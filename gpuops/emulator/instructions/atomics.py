"""`atom` and `red`. One thread runs at a time, so a load and a store make an atomic."""

import operator
from collections.abc import Callable

from gpuops.emulator.instructions.bits import LOGIC
from gpuops.emulator.instructions.floats import atomic_sum
from gpuops.emulator.instructions.formats import float_format, pack, unpack
from gpuops.emulator.instructions.memory import ORDERING, state_space
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import Type, Value, integer
from gpuops.emulator.records import VARIABLES_END, Rights
from gpuops.emulator.step import Step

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


def _update(step: Step, type: Type, formula: Callable[[Value], Value]) -> None:
    step.ignore(*ORDERING)
    place = step.pointer(_address_position(step), type.bits // 8, state_space(step) | Rights.WRITE)
    old = place.load(type)
    place.store(formula(old))
    if step.opcode == "atom":
        step.target.polls += 1
        step.write(0, old)


@lowers("atom", "red")
def integer_atomic(step: Step) -> None:
    type, formula = step.integer_type(), _UPDATES[step.choice(*_UPDATES)]
    operands = [step.read(each, type) for each in step.operands[_address_position(step) + 1 :]]
    _update(step, type, lambda old: formula(old, *operands))


@lowers("atom", "red", floats=True)
def float_atomic(step: Step) -> None:
    """A float32 sum flushes subnormals in global memory, and keeps them in shared memory."""
    step.choice("add")
    step.ignore("noftz")
    format, position = float_format(step), _address_position(step)
    is_global, addends = step.address(position) >= VARIABLES_END, format.read(step, position + 1)

    def add(old: Value) -> Value:
        pairs = zip(unpack(old, format.lanes), addends, strict=True)
        return pack([atomic_sum(format, a, b, flush=is_global) for a, b in pairs])

    _update(step, integer(format.bits * format.lanes), add)
