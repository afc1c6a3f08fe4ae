"""Finds the instructions whose results the PTX leaves to the hardware, and perturbs them."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gpuops.compiler.cache import fingerprint
from gpuops.compiler.program import Program, Source
from gpuops.emulator.instructions.formats import FORMATS
from gpuops.emulator.ptx.approximate import is_approximate
from gpuops.emulator.ptx.operands import Register, typed_operands
from gpuops.emulator.ptx.parser import parse_fragment, parse_module
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, Module

_NO_FUSION = re.compile(r"--?fmad(=|\s+)(false|0)")
_NAME = re.compile(r"[\w$%]+")
_ROUNDINGS = {"rn", "rz", "rm", "rp"}
_MOVES = {"ld", "st", "ldu", "mov", "selp", "shfl"}  # which keep a NaN's bits
_ABSOLUTE = ("lg2", "sin", "cos")  # whose error does not shrink with the result
# The factors on either side of 1. A float64 estimate has only the upper 32 bits.
_LAST_BIT = {
    "f32": ("0f3F7FFFFF", "0f3F800001"),
    "f64": ("0d3FEFFFFF00000000", "0d3FF0000100000000"),
}


class KernelTraits(NamedTuple):
    """Of one kernel, with the functions that it calls."""

    inexact: frozenset[str]  # the mnemonics that are approximate, or that may be fused
    has_arithmetic: bool
    has_atomics: bool
    digest: str  # of the instructions and the constants, without the source lines


@lru_cache(maxsize=64)
def traits_of(program: Program, kernel: str) -> KernelTraits:
    module = _parse(program.ptx)
    functions, constants = _reached(module, program.entry(kernel))
    code = [op for function in functions for op in function.instructions]
    spelt = (repr(op[:3]) for op in code)
    return KernelTraits(
        frozenset(op.mnemonic for op in _implementation_defined(program.source, functions)),
        any(op.float_type and op.opcode not in _MOVES for op in code),
        any(op.opcode in ("atom", "red") for op in code),
        fingerprint(["".join(spelt), *constants]),
    )


@dataclass(frozen=True)
class Perturbation:
    """A pass that puts each such result off by several percent, or else by its last bit."""

    upward: bool
    slightly: bool

    def __call__(self, module: Module, source: Source) -> None:
        for function in module.functions.values():
            chosen = set(map(id, _implementation_defined(source, [function])))
            body: list[Label | Instruction] = []
            for statement in function.body:
                body.append(statement)
                if isinstance(statement, Instruction) and id(statement) in chosen:
                    text = self._after(statement)
                    body += parse_fragment(text, statement.scope, statement.location)
            function.body = body

    def _after(self, op: Instruction) -> str:
        guard, type = f"@{op.guard} " * bool(op.guard), op.float_type
        if not isinstance(result := typed_operands(op)[0], Register):
            return ""
        if not self.slightly:
            return _perturbation(guard, op.mnemonic, result.name, type, self.upward)
        if type not in _LAST_BIT:
            return ""
        return f"{guard}mul.rz.{type} {result.name}, {result.name}, {_LAST_BIT[type][self.upward]};"


def _perturbation(guard: str, mnemonic: str, register: str, type: str, upward: bool) -> str:
    """The factor varies with the place and with the value's low bits. Equal factors would cancel
    in a ratio, such as a softmax."""
    format = FORMATS[type]
    fraction, width = format.fraction_bits, format.bits * format.lanes
    one, low_bits = (1 << format.exponent_bits - 1) - 1 << fraction, (1 << fraction - 4) - 1
    salt = zlib.crc32(register.encode()) * 0x9E3779B97F4A7C15 & low_bits
    if mnemonic.startswith(_ABSOLUTE):
        offset = one - (5 << fraction)
    else:  # a subnormal result is too coarse for any factor to move it
        offset = 0 if ".ftz" in mnemonic else 2
    if upward:
        least = one + low_bits + 1
    else:
        least, salt, offset = one - (1 << fraction - 2), salt ^ low_bits, offset | format.sign
    lanes = sum(1 << lane * format.bits for lane in range(format.lanes))
    return (
        f" {{ .reg .b{width} %factor, %offset;"
        f" and.b{width} %factor, {register}, {low_bits * lanes};"
        f" xor.b{width} %factor, %factor, {(least | salt) * lanes};"
        f" mov.b{width} %offset, {(offset or format.sign) * lanes};"
        f" {guard}fma.rn.{type} {register}, {register}, %factor, %offset; }}"
    )


def _implementation_defined(source: Source, functions: Iterable[Function]) -> Iterator[Instruction]:
    may_fuse = not _NO_FUSION.search(" ".join(source.options))
    for function in functions:
        code = function.instructions
        addends = _addends(code) if may_fuse else set()
        for op in (op for op in code if op.float_type):
            if is_approximate(op) or (_is_bare(op, "mul") and op.operands[0] in addends):
                yield op


def _addends(code: list[Instruction]) -> set[str]:
    """The registers that reach a sum with no stated rounding, as they are or with a new sign."""
    found = {name for op in code if _is_bare(op, "add", "sub") for name in op.operands[1:]}
    for op in reversed(code):
        if op.opcode in ("mov", "neg") and op.operands[0] in found:
            found.add(op.operands[1])
    return found


def _is_bare(op: Instruction, *opcodes: str) -> bool:
    is_rounded = not _ROUNDINGS.isdisjoint(op.modifiers)
    return op.opcode in opcodes and bool(op.float_type) and not is_rounded


def _reached(module: Module, entry: str) -> tuple[list[Function], list[bytes]]:
    """The functions that the kernel names, at any remove, and the variables' initial values."""
    names, functions, constants = [entry], [], []
    for name in names:
        if function := module.functions.get(name):
            functions.append(function)
            operands = (text for op in function.instructions for text in op.operands)
            named = _NAME.findall(" ".join(operands))
        else:
            constants.append(module.scope.variables[name].data)
            named = [target for _, target, _ in module.scope.variables[name].pointers]
        known = module.functions.keys() | module.scope.variables.keys()
        names += sorted(known.intersection(named).difference(names))
    return functions, constants


_parse = lru_cache(maxsize=8)(parse_module)
