"""The two instructions that only the rewriter emits, in place of calls."""

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.native.abi import BUFFER_SHIFT, MUTED_FORMATS
from gpuops.emulator.native.ir import S32, U64
from gpuops.emulator.runtime.printf import FAILED, PRINTF


@lowers("printf")
def print_values(ctx: LoweringContext) -> None:
    code, launch = ctx.code, ctx.target.launch
    format, values = ctx.sources(U64, U64)
    slot = (format >> BUFFER_SHIFT) % MUTED_FORMATS
    count = code.cell(S32, launch.item("muted_results", slot).get().to(S32))
    # A call into Python takes microseconds, so an endless loop that prints would take minutes.
    with code.when(launch.item("muted_formats", slot).get().differs(format + 1)):
        count.set(code.call(S32, PRINTF, *code.arguments, format, values))
    with code.when(count.get().equals(FAILED)):
        ctx.target.fail("printf of a bad string, or with too few arguments", ctx.location)
    ctx.write(0, count.get())


@lowers("bad_call")
def call_nothing(ctx: LoweringContext) -> None:
    ctx.target.fail("call through a pointer to no function of that type", ctx.location)
