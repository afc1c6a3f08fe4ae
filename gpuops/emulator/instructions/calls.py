"""The two instructions that only the rewriter emits, in place of calls."""

from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import S32, U64
from gpuops.emulator.printing import FAILED, PRINTF
from gpuops.emulator.records import BUFFER_SHIFT, MUTED_FORMATS
from gpuops.emulator.step import Step


@lowers("printf")
def print_values(step: Step) -> None:
    code, launch = step.code, step.target.launch
    format, values = step.sources(U64, U64)
    slot = (format >> BUFFER_SHIFT) % MUTED_FORMATS
    count = code.cell(S32, launch.item("muted_results", slot).get().to(S32))
    # A call into Python takes microseconds, so an endless loop that prints would take minutes.
    with code.when(launch.item("muted_formats", slot).get().differs(format + 1)):
        count.set(code.call(S32, PRINTF, *code.arguments, format, values))
    with code.when(count.get().equals(FAILED)):
        step.target.fail("printf of a bad string, or with too few arguments", step.location)
    step.write(0, count.get())


@lowers("bad_call")
def call_nothing(step: Step) -> None:
    step.target.fail("call through a pointer to no function of that type", step.location)
