"""An instruction's operands, by type.

The syntax tree keeps them as text, which is quick to parse and is the key of the lowering cache.
"""

import ctypes
import re
import struct
from typing import NamedTuple

from gpuops.emulator.ptx.syntax import Instruction, Scope, UnsupportedPtx

_ADDRESS = re.compile(r"\[?([^+\-\]]+)(?:\+?(-?\w+))?\]?")
_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,39})U?")
_FLOAT_BITS = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_DECIMAL = re.compile(r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


class Register(NamedTuple):
    name: str
    bits: int  # 1 for a predicate


class Address(NamedTuple):
    base: str  # a register, a variable or a number
    offset: int

    def __str__(self) -> str:
        return f"[{self.base}+{self.offset}]"


class Group(NamedTuple):
    """`{a, b}`, `(a, b)` or `a|b`."""

    members: list[str]


class Symbol(NamedTuple):
    """A variable, a function, a label or a special register."""

    name: str


TypedOperand = Register | Address | Group | Symbol | int  # a constant is its bits


def typed_operands(instruction: Instruction) -> list[TypedOperand]:
    return [_typed(text, instruction.scope) for text in instruction.operands]


def _typed(text: str, scope: Scope) -> TypedOperand:
    if text.startswith("["):
        return parse_address(text)
    if [text] != (parts := members(text)):
        return Group(parts)
    if register := scope.find_register(text):
        return Register(text, register[1])
    constant = parse_literal(text, 64, floating=False)
    return Symbol(text) if constant is None else constant


def members(text: str) -> list[str]:
    """Of a group, or else the one operand."""
    return re.findall(r"[^,|{}()]+", text)


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text)
    offset = match and parse_literal(match[2] or "0", 64, floating=False)
    if match is None or offset is None:
        raise UnsupportedPtx(f"the operand {text} is not supported")
    return Address(match[1], offset - (offset >> 63 << 64))


def parse_literal(text: str, bits: int, floating: bool) -> int | None:
    """The bits of a constant when used at a type, or None if the text is no constant."""
    if match := _FLOAT_BITS.fullmatch(text):
        digits = match[1] or match[2]
        if not floating or 4 * len(digits) == bits:
            return int(digits, 16) if 4 * len(digits) <= bits else None
        (value,) = struct.unpack(">f" if match[1] else ">d", bytes.fromhex(digits))
        return _float_bits(value, bits)
    if floating and _DECIMAL.fullmatch(text):
        return _float_bits(float(text), bits)
    if match := _INTEGER.fullmatch(text):
        octal = match[2].isdigit() and match[2].startswith("0")
        number = int(match[1] + match[2], 8 if octal else 0)
        return int(number != 0) if bits == 1 else number % (1 << bits)
    return None


def _float_bits(value: float, bits: int) -> int | None:
    if bits not in (32, 64):
        return None
    # Unlike struct, ctypes rounds what is too large to infinity.
    return int.from_bytes(ctypes.c_float(value) if bits == 32 else ctypes.c_double(value), "little")
