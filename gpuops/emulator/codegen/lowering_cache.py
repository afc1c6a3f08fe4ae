"""The lowering cache: each form of an instruction is lowered once, to a template of LLVM IR.

Most instructions only compute registers from registers and constants, and a few hundred forms
make up nearly all of a kernel. Running their lowerings every time took most of a translation.
"""

import re
from functools import lru_cache
from typing import NamedTuple, cast

from gpuops.emulator.codegen.context import Frame, LoweringContext
from gpuops.emulator.codegen.table import WRONG_OPERANDS, lowering_for
from gpuops.emulator.codegen.thread import ThreadFunction
from gpuops.emulator.native.ir import F32, F64, U64, Builder, Type, Value, integer
from gpuops.emulator.ptx.syntax import Function, Instruction, Scope, UnsupportedPtx

_NAME = re.compile(r"(%[\w%]+)")
_FLOATS = {32: F32, 64: F64}


class _CachedLowering(NamedTuple):
    """In its strings, field 0 makes names unique, and the sources follow."""

    sources: list[tuple[int, Type]]  # a register's position in the instruction, and how it is seen
    text: str
    results: list[tuple[int, Type, str]]  # and the name of what it gets
    declarations: dict[str, str]


def lower_from_cache(target: ThreadFunction, frame: Frame, instruction: Instruction) -> bool:
    """False, with nothing emitted, for an instruction that needs more than its registers."""
    operands = ";".join(instruction.operands)
    if "[" in operands:
        return False
    pieces, keys, widths = _NAME.split(operands), [], []
    for name in pieces[1::2]:
        if not (register := instruction.scope.find_register(name)):
            return False
        keys.append((frame, register[0], name))
        widths.append(register[1])
    form = "{}".join(pieces[::2])
    if not (keys and (cached := _cached_lowering(instruction.mnemonic, form, *widths))):
        return False

    code, registers = target.code, target.registers
    if target.matrices.size:
        target.matrices.make_way(keys, (keys[position] for position, _, _ in cached.results))
    fields = [code.unique_name()]
    fields += [registers.read(keys[position], type).name for position, type in cached.sources]
    if cached.text:
        code.do(cached.text.format(*fields))
        code.declarations.update(cached.declarations)
    for position, type, name in cached.results:
        registers.write(keys[position], Value(code, type, name.format(*fields)))
    return True


class _StubThread:
    """Stands in for a thread and its registers. Asking it for anything else is an error."""

    __slots__ = ("code", "registers", "written")

    def __init__(self) -> None:
        self.code, self.registers = Builder("", U64, []), self
        self.written: dict[int, Value] = {}

    def read(self, key: tuple[Frame, Scope, str], type: Type) -> Value:
        position = _position(key)
        return Value(self.code, type, f"<{position}:i>", f"<{position}:f>" * (type.bits in _FLOATS))

    def write(self, key: tuple[Frame, Scope, str], value: Value) -> None:
        self.written[_position(key)] = value


def _position(key: object) -> int:
    if not isinstance(key, tuple):
        raise UnsupportedPtx("the carry flag is no operand")
    return int(key[2][1:])


@lru_cache(maxsize=1 << 14)
def _cached_lowering(mnemonic: str, operands: str, *widths: int) -> _CachedLowering | None:
    """`operands` has `{}` in the place of each register."""
    names = [f"%{position}" for position in range(len(widths))]
    gaps = zip(operands.split("{}"), [*names, ""], strict=True)
    filled = "".join(before + name for before, name in gaps).split(";")
    scope, stub = Scope(registers=dict(zip(names, widths, strict=True))), _StubThread()
    frame = Frame(Function("", [], [], []), stub.code.entry)
    instruction = Instruction(mnemonic, filled, None, scope, ())
    ctx = LoweringContext(cast(ThreadFunction, stub), frame, instruction)
    try:
        lowering_for(ctx)(ctx)
    except (AttributeError, UnsupportedPtx, *WRONG_OPERANDS):
        return None
    if ctx.modifiers or not stub.code.is_straight:
        return None

    sources: dict[tuple[int, Type], int] = {}

    def field(match: re.Match[str]) -> str:
        bits = widths[position := int(match[1])]
        source = position, _FLOATS[bits] if match[2] == "f" else integer(bits)
        return f"{{{sources.setdefault(source, len(sources) + 1)}}}"

    def template(text: str) -> str:
        return re.sub(r"<(\d+):([fi])>", field, text.replace("%v", "{0}."))

    lines, results = stub.code.entry.lines, []
    for position, value in stub.written.items():
        # A float that was cast only to be written stays a float.
        if len(stub.written) == 1 and lines and lines[-1].startswith(f"{value.name} = bitcast"):
            lines.pop()
            value = value.view(_FLOATS[value.type.bits])
        results.append((position, value.type, template(value.name)))
    text = template("\n".join(lines))
    return _CachedLowering(list(sources), text, results, stub.code.declarations)
