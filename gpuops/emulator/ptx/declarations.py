"""Declarations of registers and of variables, with their initial values."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import Scope, UnsupportedPtx, Variable
from gpuops.errors import brief

MAX_VARIABLE_BYTES = 1 << 38
MAX_INITIAL_BYTES = 64 << 20

_SPACES = ("reg", "global", "const", "shared", "local", "param")
_OPAQUE = ("texref", "samplerref", "surfref")
_BITS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)}
_BITS |= {"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "f32": 32, "f64": 64}
_BITS |= {"pred": 1, "b128": 128}
_QUALIFIER = re.compile(r"\s*\.(?:attribute\s*\([^;=]{0,200}\)|align\s+(\w+)|(\w+))")
_NAME = re.compile(
    r"""\s*([A-Za-z_$%][\w$%]*+) \s*(?:<\s*(\d{1,9})\s*>)?
        ((?:\s*\[\s*\w{0,20}\s*\]){0,256}+) \s*(,|=|\Z)""",
    re.VERBOSE,
)
_EXTENT = re.compile(r"\[\s*(\w*)")
_PLAIN_BYTES = re.compile(r"\{(?:\s*+(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\s*+[,}])++\s*")
_BRACE, _BRACE_OR_COMMA = re.compile("[{}]"), re.compile("[{},]")
_ITEM = re.compile(r"[{}]|[^\s,{}][^,{}]*")
# A pointer inside a struct is spelt byte by byte: 0xFF(name), 0xFF00(name), ...
_POINTER = re.compile(
    r"(?:(0xFF(?:00){0,7})\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d{1,18}))?\)?"
)


class RegisterDeclaration(NamedTuple):
    name: str
    bits: int
    lanes: int
    family_size: int | None  # of a family: 9 for %r<9>

    def add_to(self, scope: Scope) -> None:
        if self.family_size is None:
            scope.registers[self.name] = self.bits
        else:
            scope.register_families[self.name] = self.bits
            scope.family_sizes[self.name] = self.family_size


class _Element(NamedTuple):
    bits: int
    is_float: bool


def parse_declaration(text: str, owner: str) -> list[Variable | RegisterDeclaration]:
    """Nothing for what is not plain memory, such as a texture: using one is refused by name."""
    words, position, alignment = [], 0, 1
    while qualifier := _QUALIFIER.match(text, position):
        words.append(qualifier[2])
        alignment = parse_literal(qualifier[1] or "0", 32, floating=False) or alignment
        position = qualifier.end()
    if any(word in _OPAQUE for word in words):
        return []
    space = next((word for word in words if word in _SPACES), None)
    type = next((word for word in words if word in _BITS), None)
    if not (space and type) or (type == "pred" and space != "reg"):
        raise _not_understood(text)
    lanes = 4 if "v4" in words else 2 if "v2" in words else 1
    found: list[Variable | RegisterDeclaration] = []
    while match := _NAME.match(text, position):
        name, count, brackets, after = match.groups()
        if (brackets or after == "=") if space == "reg" else count:
            break
        position = _end_of_value(text, match.end()) if after == "=" else match.start(4)
        if space == "reg":
            found.append(
                RegisterDeclaration(name, _BITS[type], lanes, int(count) if count else None)
            )
        else:
            extents = [*map(_extent, _EXTENT.findall(brackets)), *[lanes] * (lanes > 1)]
            value = text[match.end() : position].strip()
            element = _Element(_BITS[type], "f" in type)
            bare = Variable(name, space, 0, owner, alignment=alignment)
            found.append(_variable(bare, element, extents, value))
        if position == len(text):
            return found
        position += 1
    raise _not_understood(text)


def _end_of_value(text: str, position: int) -> int:
    """The comma before the next name, or else the end."""
    depth = 0
    while mark := (_BRACE if depth else _BRACE_OR_COMMA).search(text, position):
        if mark[0] == ",":
            return mark.start()
        depth, position = depth + (1 if mark[0] == "{" else -1), mark.end()
    return len(text)


def _not_understood(text: str) -> UnsupportedPtx:
    return UnsupportedPtx(f"the declaration {brief(text[:200].strip())} is not understood")


def _extent(text: str) -> int:
    """0 if it is left open."""
    if (extent := parse_literal(text or "0", 128, floating=False)) is None:
        raise UnsupportedPtx(f"the extent {text} is no number")
    return extent


def _variable(bare: Variable, element: _Element, extents: list[int], value: str) -> Variable:
    name, space, size = bare.name, bare.space, math.prod(extents) * element.bits // 8
    if size > MAX_VARIABLE_BYTES:
        raise UnsupportedPtx(f"{name} has {size:,} bytes, and the limit is {MAX_VARIABLE_BYTES:,}")
    if value and space not in ("global", "const"):
        raise UnsupportedPtx(f"{name} is in {space} memory, so it can have no initial value")
    data, pointers = _initial_value(name, element, extents, value)
    if len(data) > size > 0:
        raise UnsupportedPtx(f"{name} has more initial values than elements")
    return replace(bare, size=size or len(data), data=data, pointers=tuple(pointers))


def _initial_value(
    name: str, element: _Element, extents: list[int], text: str
) -> tuple[bytes, list[tuple[int, str, int]]]:
    if element.bits == 8 and _PLAIN_BYTES.fullmatch(text):  # a table may have a million
        return bytes(map(int, re.findall(r"\d+", text))), []
    data, pointers, starts, width = bytearray(), [], list[int](), element.bits // 8
    for item in _ITEM.findall(text):
        if item == "{" and len(starts) < len(extents):
            starts.append(len(data))
        elif item == "}" and starts:
            start = starts.pop()
            if starts:  # a short row is filled with zeros
                end = start + math.prod(extents[len(starts) :]) * width
                if end > MAX_INITIAL_BYTES:
                    raise UnsupportedPtx(f"{name} has over {MAX_INITIAL_BYTES:,} initial bytes")
                data += bytes(max(end - len(data), 0))
        else:
            item = "".join(item.split())
            value = parse_literal(item, element.bits, element.is_float)
            if value is None:
                pointer = _POINTER.fullmatch(item)
                if not pointer or element.bits != (8 if pointer[1] else 64):
                    raise UnsupportedPtx(f"{name} is initialised with {brief(item)}")
                if pointer[1] in (None, "0xFF"):
                    pointers.append((len(data), pointer[2], int(pointer[3] or 0)))
            data += (value or 0).to_bytes(width, "little")
    if pointers and pointers[-1][0] + 8 > len(data):
        raise UnsupportedPtx(f"{name} ends in a part of a pointer")
    return bytes(data), pointers
