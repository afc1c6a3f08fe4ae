"""Turns one PTX kernel into LLVM IR, with every call inlined so that callees can wait too."""

from collections.abc import Iterator
from contextlib import nullcontext

from gpuops.compiler.names import demangle
from gpuops.emulator.instructions import lowering_for
from gpuops.emulator.instructions.control import block_of, branch_forward
from gpuops.emulator.ir import BOOL, module_text
from gpuops.emulator.layout import Layout
from gpuops.emulator.ptx.call_graph import callee_position, check_calls
from gpuops.emulator.ptx.features import CLUSTERS, unsupported_feature
from gpuops.emulator.ptx.syntax import (
    Instruction,
    Label,
    Module,
    UnsupportedPtx,
)
from gpuops.emulator.recipes import lower_by_recipe
from gpuops.emulator.records import State
from gpuops.emulator.step import Frame, Step
from gpuops.emulator.thread import ThreadFunction


def translate(module: Module, kernel: str) -> tuple[str, Layout]:
    function = module.functions[kernel]
    if function.in_clusters:
        lines = (each.location for each in function.body if isinstance(each, Instruction))
        raise UnsupportedPtx(f"{CLUSTERS} are not supported", next(filter(None, lines), ()))
    check_calls(module, function)
    target = ThreadFunction(function.parameters)
    # A stack of our own, so that how deep calls may nest does not depend on Python's.
    stack = [_inline(module, target, Frame(function, exit=target.code.new_block()))]
    while stack:
        if callee := next(stack[-1], None):
            stack.append(_inline(module, target, callee))
        else:
            stack.pop()
    target.code.give(State.DONE)
    _include_pointees(module, target)
    saved_bytes = target.finish()
    layout = Layout.of(list(target.slots), len(function.parameters), saved_bytes, target.sites)
    return module_text([target.code]), layout


def _inline(module: Module, target: ThreadFunction, frame: Frame) -> Iterator[Frame]:
    """Pauses at each call, and gives the frame that must be inlined before it goes on."""
    for statement in frame.function.body:
        if isinstance(statement, Label):
            target.code.enter(block_of(target.code, frame, statement))
            frame.passed[statement] = target.polls
        elif statement.guard or not lower_by_recipe(target, frame, statement):
            yield from _lower(module, Step(target, frame, statement), statement)
    target.code.enter(frame.exit)


def _lower(module: Module, step: Step, instruction: Instruction) -> Iterator[Frame]:
    try:
        condition = step.read(instruction.guard, BOOL) if instruction.guard else None
        if condition is None or not branch_forward(step, condition):
            with nullcontext() if condition is None else step.code.when(condition):
                if step.opcode == "call":
                    yield from _call(module, step)
                else:
                    lowering_for(step)(step)
        if step.modifiers:
            raise UnsupportedPtx(f"the modifier .{step.modifiers[0]} is not supported")
    except UnsupportedPtx as error:
        feature = unsupported_feature(instruction)
        reason = f"{feature} are not supported" if feature else f"`{instruction.mnemonic}`: {error}"
        raise UnsupportedPtx(reason, step.location) from None


def _call(module: Module, step: Step) -> Iterator[Frame]:
    """`call [(results),] name [, (arguments)]`. A callee works on its caller's variables."""
    step.ignore("uni")
    position = callee_position(step.operands)
    name = step.operands[position]
    if name == "__assertfail":
        step.target.fail("failed assertion", step.location, "assertion")
        return
    if name not in module.functions:
        raise UnsupportedPtx(f"calls to {demangle(name)} are not supported")
    function = module.functions[name]
    frame = Frame(function, step.code.new_block(), step.frame, step.location)
    names = [each for i in range(len(step.operands)) if i != position for each in step.parts(i)]
    actuals = [variable for each in names if (variable := step.variable(each))]
    formals = function.results + function.parameters
    if not len(names) == len(actuals) == len(formals):
        raise UnsupportedPtx("only arguments in .param variables are supported")
    frame.arguments.update(zip(formals, actuals, strict=True))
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
