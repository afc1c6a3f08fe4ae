"""Branches and exits."""

from gpuops.emulator.codegen.branches import branch_targets
from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.native.ir import U32


@lowers("bra")
def branch(ctx: LoweringContext) -> None:
    ctx.ignore("uni")
    ctx.code.jump(*branch_targets(ctx, ctx.operands))


@lowers("brx")
def indexed_branch(ctx: LoweringContext) -> None:
    ctx.ignore("idx", "uni")
    table = ctx.label(ctx.operands[1])
    targets = branch_targets(ctx, table.scope.jump_tables[table.name])
    outside = ctx.code.new_block()
    ctx.code.switch(ctx.read(0, U32), targets, outside)
    ctx.code.block = outside
    ctx.target.fail("branch past the end of a jump table", ctx.location)


@lowers("ret")
def leave_function(ctx: LoweringContext) -> None:
    ctx.ignore("uni")
    ctx.code.jump(ctx.frame.exit)


@lowers("exit")
def end_thread(ctx: LoweringContext) -> None:
    ctx.code.jump(ctx.target.exit)


@lowers("trap")
def trap(ctx: LoweringContext) -> None:
    ctx.target.fail("trap", ctx.location)


@lowers("griddepcontrol")
def depend_on_other_grids(ctx: LoweringContext) -> None:
    """No launches overlap, so there is nothing to wait for."""
    ctx.choice("wait", "launch_dependents")


@lowers("nanosleep")
def sleep(ctx: LoweringContext) -> None:
    ctx.choice("u32")
