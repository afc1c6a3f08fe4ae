"""The two instructions that only the rewriter emits, in place of calls."""

from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import S32, U64
from gpuops.emulator.printing import FAILED, PRINTF
from gpuops.emulator.step import Step


@lowers("printf")
def print_values(step: Step) -> None:
    count = step.code.call(S32, PRINTF, *step.code.arguments, *step.sources(U64, U64))
    with step.code.when(count.equals(FAILED)):
        step.target.fail("printf of a bad string, or with too few arguments", step.location)
    step.write(0, count)


@lowers("bad_call")
def call_nothing(step: Step) -> None:
    step.target.fail("call through a pointer to no function of that type", step.location)
