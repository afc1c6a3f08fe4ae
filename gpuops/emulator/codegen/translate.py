"""Turns one PTX kernel into LLVM IR, with every call inlined so that callees can wait too."""

from collections.abc import Iterator
from contextlib import nullcontext

from gpuops.compiler.names import demangle
from gpuops.emulator.codegen.branches import block_of, branch_forward
from gpuops.emulator.codegen.context import Frame, LoweringContext
from gpuops.emulator.codegen.lowering_cache import lower_from_cache
from gpuops.emulator.codegen.table import WRONG_OPERANDS, lowering_for
from gpuops.emulator.codegen.thread import ThreadFunction
from gpuops.emulator.native.ir import BOOL
from gpuops.emulator.native.routine import Routine
from gpuops.emulator.ptx.call_graph import callee_position, check_calls
from gpuops.emulator.ptx.features import unsupported_feature
from gpuops.emulator.ptx.syntax import Instruction, Label, Module, UnsupportedPtx
from gpuops.emulator.runtime.access import checked_pointer
from gpuops.emulator.tensor_cores.forms import MATRIX_OPCODES


def translate(
    module: Module, kernel: str, access_check: Routine = checked_pointer
) -> ThreadFunction:
    function = module.functions[kernel]
    check_calls(module, function)
    target = ThreadFunction(function.parameters, access_check)
    # A stack of our own, so that how deep calls may nest does not depend on Python's.
    stack = [_inline(module, target, Frame(function, exit=target.code.new_block()))]
    while stack:
        if callee := next(stack[-1], None):
            stack.append(_inline(module, target, callee))
        else:
            stack.pop()
    _include_pointees(module, target)
    target.finish()
    return target


def _inline(module: Module, target: ThreadFunction, frame: Frame) -> Iterator[Frame]:
    """Pauses at each call, and gives the frame that must be inlined before it goes on."""
    for statement in frame.function.body:
        if isinstance(statement, Label):
            target.matrices.run()
            target.code.enter(block_of(target.code, frame, statement))
            frame.passed[statement] = target.polls
        elif statement.guard or not lower_from_cache(target, frame, statement):
            yield from _lower(module, LoweringContext(target, frame, statement), statement)
    target.matrices.run()
    target.code.enter(frame.exit)


def _lower(module: Module, ctx: LoweringContext, instruction: Instruction) -> Iterator[Frame]:
    if instruction.guard or ctx.opcode not in (*MATRIX_OPCODES, "wgmma"):
        ctx.target.matrices.run()
    try:
        condition = ctx.read(instruction.guard, BOOL) if instruction.guard else None
        if condition is None or not branch_forward(ctx, condition):
            with nullcontext() if condition is None else ctx.code.when(condition):
                if ctx.opcode == "call":
                    yield from _call(module, ctx)
                else:
                    lowering_for(ctx)(ctx)
                if condition is not None:
                    ctx.target.matrices.run()
        if ctx.modifiers:
            raise UnsupportedPtx(f"the modifier .{ctx.modifiers[0]} is not supported")
    except WRONG_OPERANDS as error:
        reason = f"`{instruction.mnemonic}`: this form of its operands is not supported"
        raise UnsupportedPtx(reason, ctx.location) from error
    except UnsupportedPtx as error:
        feature = unsupported_feature(instruction)
        reason = f"{feature} are not supported" if feature else f"`{instruction.mnemonic}`: {error}"
        raise UnsupportedPtx(reason, ctx.location) from None


def _call(module: Module, ctx: LoweringContext) -> Iterator[Frame]:
    """`call [(results),] name [, (arguments)]`. A callee works on its caller's variables."""
    ctx.ignore("uni")
    position = callee_position(ctx.operands)
    name = ctx.operands[position]
    if name == "__assertfail":
        ctx.target.fail("failed assertion", ctx.location, "assertion")
        return
    if name not in module.functions:
        raise UnsupportedPtx(f"calls to {demangle(name)} are not supported")
    function = module.functions[name]
    frame = Frame(function, ctx.code.new_block(), ctx.location)
    names = [part for i in range(len(ctx.operands)) if i != position for part in ctx.parts(i)]
    actuals = [variable for actual in names if (variable := ctx.variable(actual))]
    if not len(names) == len(actuals) == len(function.formals):
        raise UnsupportedPtx("only arguments in .param variables are supported")
    frame.arguments.update(zip(function.formals, actuals, strict=True))
    yield frame


def _include_pointees(module: Module, target: ThreadFunction) -> None:
    """Gives a slot to each variable that the kernel reaches only through another's value."""
    pending = list(target.slots)
    while pending:
        variable = pending.pop()
        for _, name, _ in variable.pointers:
            pointee = module.scope.find_variable(name)
            if pointee is None:
                raise UnsupportedPtx(f"{variable.name} holds a pointer to the function {name}")
            if pointee not in target.slots:
                target.address_of(pointee)
                pending.append(pointee)
