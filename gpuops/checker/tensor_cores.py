"""The tensor cores that a kernel's PTX uses, and how much of a sum they can lose."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuops.checker.options import FLOAT16, TF32, CheckOptions
from gpuops.emulator.ptx.call_graph import callee_position
from gpuops.emulator.ptx.syntax import Function, Module
from gpuops.emulator.tensor_cores.arithmetic import FLOAT8_TYPES, BlockRule, block_rule

_TYPES = ("f32", "f16", "bf16", TF32, *FLOAT8_TYPES)  # integers are exact, and f64 uses plain FMAs
_SHAPE = re.compile(r"\.m\d+n\d+k(\d+)")
_TF32_EPS = 2.0**-10


class TensorCore(NamedTuple):
    """A product of float matrices, with types by their names in PTX."""

    opcode: str
    inputs: str
    accumulator: str
    depth: int

    @property
    def precision(self) -> str | None:
        """What it rounds to by the author's choice, which a check wants declared."""
        return FLOAT16 if self.accumulator == "f16" else TF32 if self.inputs == TF32 else None

    def rule(self, capability: int) -> BlockRule:
        return block_rule(capability, self.inputs, self.accumulator, self.depth, self.opcode)

    def loss(self, capability: int, length: int, imbalance: float) -> float:
        """The share by which to move a sum of `length` products, and its inputs.

        Each block cuts the accumulator and its result towards zero, and those cuts add up. A
        product's cut has the product's sign, so those add up only as far as one sign prevails.
        A cut loses half a unit on average, and the bound counts the share twice: hence the quarter.
        """
        rule = self.rule(capability)
        cut, rounding = 2.0**-rule.aligned_bits, 2.0**-rule.kept_bits
        if self.accumulator == "f16":  # which is rounded to nearest
            rounding /= 2
        of_blocks = math.ceil(length / rule.products) * (cut + rounding)
        of_products = min(math.sqrt(length) + imbalance * length, length) * cut
        return (of_blocks + of_products) / 4 + _TF32_EPS * (self.inputs == TF32)


class CorePrecision(NamedTuple):
    """The cause of an error that declaring this precision would allow."""

    name: str

    @property
    def claim(self) -> str:
        if self.name == TF32:
            return "Its tensor cores multiply in tf32, with 10 of float32's 23 fraction bits"
        return "Its tensor cores accumulate in float16"

    def advice(self, options: CheckOptions) -> str:
        remedy = "Multiply in float32" if self.name == TF32 else "Give them float32 accumulators"
        return f"{self.claim}. {remedy}, or declare {options.spell('precision', self.name)}."


class Hardware(NamedTuple):
    """What one call of a launcher ran on."""

    capability: int
    cores: frozenset[TensorCore]

    @property
    def sums_in_float16(self) -> bool:
        return any(core.precision == FLOAT16 for core in self.cores)

    def declared(self, options: CheckOptions) -> "Hardware":
        """Less the cores whose precision is not declared. tf32 may be, where no PTX shows it."""
        cores = {core for core in self.cores if options.allows(core.precision)}
        cores |= {TensorCore("mma", TF32, "f32", 8)} if options.allows_tf32 else set()
        return self._replace(cores=frozenset(cores))

    def undeclared(self, options: CheckOptions) -> str | None:
        """The one precision that would cover them all."""
        missing = {core.precision for core in self.cores if not options.allows(core.precision)}
        return next((name for name in (FLOAT16, TF32) if name in missing), None)

    def loss(self, length: int, imbalance: float) -> float:
        losses = (core.loss(self.capability, length, imbalance) for core in self.cores)
        return max(losses, default=0)

    def underflow(self, length: int) -> float:
        """An absolute error: a float16 accumulator rounds each block to whole subnormals."""
        rules = (core.rule(self.capability) for core in self.cores if core.accumulator == "f16")
        return max((math.ceil(length / rule.products) * 2.0**-24 for rule in rules), default=0)


def tensor_cores(module: Module, kernel: Function) -> frozenset[TensorCore]:
    found = set()
    for function in reached_functions(module, kernel):
        for instruction in function.instructions:
            if instruction.opcode not in ("mma", "wmma", "wgmma"):
                continue
            # D comes first, and then A, unless wmma leaves out its f16. A load names one type.
            types = [word for word in instruction.modifiers if word in _TYPES]
            if len(types) > 1 and (shape := _SHAPE.search(instruction.mnemonic)):
                inputs = types[1] if len(types) > 2 else "f16"
                found.add(TensorCore(instruction.opcode, inputs, types[0], int(shape[1])))
    return frozenset(found)


def reached_functions(module: Module, kernel: Function) -> Iterator[Function]:
    """A call through a pointer may reach any device function."""
    seen, waiting = {kernel.name}, [kernel]
    while waiting:
        yield (function := waiting.pop())
        for call in (own for own in function.instructions if own.opcode == "call"):
            target = call.operands[callee_position(call.operands)]
            is_pointer = bool(call.scope.find_register(target))
            for name, callee in module.functions.items():
                if name not in seen and (not callee.is_kernel if is_pointer else name == target):
                    seen.add(name)
                    waiting.append(callee)
