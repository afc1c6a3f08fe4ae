"""From PTX's labels to LLVM's blocks."""

from gpuops.emulator.codegen.context import Frame, LoweringContext
from gpuops.emulator.native.abi import ThreadState
from gpuops.emulator.native.ir import Block, Builder, Value
from gpuops.emulator.native.sites import Site
from gpuops.emulator.ptx.syntax import Label


def block_of(code: Builder, frame: Frame, label: Label) -> Block:
    if label not in frame.blocks:
        frame.blocks[label] = code.new_block()
    return frame.blocks[label]


def branch_targets(ctx: LoweringContext, names: list[str]) -> list[Block]:
    """Every loop has a backward branch, so counting those stops a kernel that never ends."""
    labels, target = [ctx.label(name) for name in names], ctx.target
    if earlier := [ctx.frame.passed[label] for label in labels if label in ctx.frame.passed]:
        target.count_loop(ctx.location)
        if target.polls > min(earlier):
            target.wait(ThreadState.POLLING, Site(ctx.location, "deadlock", kind="warp-mask"))
    return [block_of(ctx.code, ctx.frame, label) for label in labels]


def branch_forward(ctx: LoweringContext, condition: Value) -> bool:
    """Lowers the commonest guarded instruction, if it is that, with no blocks to spare.

    What follows it then continues its block, and knows what the registers hold.
    """
    if ctx.opcode != "bra" or ctx.label(ctx.operands[0]) in ctx.frame.passed:
        return False
    ctx.ignore("uni")
    ctx.code.jump_if(condition, branch_targets(ctx, ctx.operands)[0])
    return True
