"""Respells what only people write as compilers write it: vector moves, and calls in registers."""

import re

from gpuops.emulator.ptx.call_graph import callee_position
from gpuops.emulator.ptx.operands import members, parse_literal
from gpuops.emulator.ptx.parser import parse_fragment
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, Module, UnsupportedPtx

_VECTOR_MOVE = re.compile(r"mov\.v([24])(\.[busf]\d+)")


def normalise(module: Module) -> None:
    for function in module.functions.values():
        if any(mnemonic.startswith(("call", "mov.v")) for mnemonic in function.first_uses):
            function.body = [new for old in function.body for new in _plain(old, function, module)]
        if function.register_formals:
            _pass_formals_in_memory(function)


def _plain(
    statement: Label | Instruction, function: Function, module: Module
) -> list[Label | Instruction]:
    if isinstance(statement, Label):
        return [statement]
    if move := _VECTOR_MOVE.fullmatch(statement.mnemonic):
        declarations, steps = _move_by_lanes(statement, int(move[1]), move[2])
    elif statement.opcode == "call":
        declarations, steps = _call_in_memory(statement, module)
    else:
        return [statement]
    if not declarations:
        return [statement]
    guard = f"@{statement.guard} " * bool(statement.guard)
    text = declarations + "".join(f"{guard}{step};" for step in steps)
    return parse_fragment(text, statement.scope, statement.location, function.name)


def _move_by_lanes(move: Instruction, count: int, type: str) -> tuple[str, list[str]]:
    """Through spare registers, since it may swap lanes."""
    sides = list(map(members, move.operands))
    if list(map(len, sides)) != [count, count]:
        raise UnsupportedPtx(f"`{move.mnemonic}` takes two vectors of {count}", move.place)
    steps = [f"mov{type} %%moved{lane}, {source}" for lane, source in enumerate(sides[1])]
    steps += [f"mov{type} {to}, %%moved{lane}" for lane, to in enumerate(sides[0]) if to != "_"]
    return f".reg {type} %%moved<{count}>;", steps


def _call_in_memory(call: Instruction, module: Module) -> tuple[str, list[str]]:
    """Each register or constant goes through a `.param` variable of its own."""
    operands, position = list(call.operands), callee_position(call.operands)
    if position >= len(operands):
        raise UnsupportedPtx("a call names no function", call.place)
    callee = module.functions.get(operands[position])
    is_indirect = bool(call.scope.find_register(operands[position]))
    formals = iter(callee.formals if callee else ())
    declarations, before, after = "", [], []
    for index, operand in enumerate(operands):
        if index == position or not operand.startswith("("):
            continue
        actuals = members(operand)
        for number, actual in enumerate(actuals):
            formal, register = next(formals, None), call.scope.find_register(actual)
            if not register and call.scope.find_variable(actual):
                continue
            if is_indirect and not register:  # only its prototype knows its width
                raise UnsupportedPtx(
                    f"a call through a pointer takes no constant: move {actual} to a register",
                    call.place,
                )
            bits = 8 * formal.size if formal else register[1] if register else 64
            if bits not in (8, 16, 32, 64, 128):
                raise UnsupportedPtx(f"{actual} does not fit its parameter", call.place)
            is_integer = parse_literal(actual, 64, floating=False) is not None
            is_float = actual[:2].lower() in ("0f", "0d") or not (register or is_integer)
            type = f"{'f' if is_float and bits in (32, 64) else 'b'}{bits}"
            name = actuals[number] = f"%%actual{index}_{number}"
            declarations += f".param .b{bits} {name};"
            if index > position:
                before.append(f"st.param.{type} [{name}], {actual}")
            elif actual != "_":
                after.append(f"ld.param.b{bits} {actual}, [{name}]")
        operands[index] = f"({', '.join(actuals)})"
    return declarations, [*before, f"{call.mnemonic} {', '.join(operands)}", *after]


def _pass_formals_in_memory(function: Function) -> None:
    """The parser has given each `.reg` formal a variable. Every `ret` goes by the stores."""
    scope, loads, stores = function.scope, [], []
    for variable, register in function.register_formals.items():
        type, address = f"param.b{8 * variable.size}", f"[{variable.name}]"
        if variable in function.results:
            stores.append(Instruction(f"st.{type}", [address, register], None, scope, ()))
        else:
            loads.append(Instruction(f"ld.{type}", [register, address], None, scope, ()))
    end = Label("%%return", scope)
    scope.labels.add(end.name)
    body = [
        statement._replace(mnemonic="bra", operands=[end.name])
        if isinstance(statement, Instruction) and statement.mnemonic in ("ret", "ret.uni")
        else statement
        for statement in function.body
    ]
    function.body = [*loads, *body, end, *stores]
