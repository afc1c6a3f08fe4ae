"""What a check tests: the caller's launcher, against the reference, one scenario at a time."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpuops.checker.judging import Judge
from gpuops.checker.ledger import LeftOut
from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Reference
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.devices.protocol import Device
from gpuops.emulator.options import OutOfBudget, PrintBudget
from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory, UsageError
from gpuops.harness.compare import compare
from gpuops.harness.large import Enlarged
from gpuops.harness.layouts import as_stored
from gpuops.harness.run import GuardedRun, RunResult, output_names
from gpuops.harness.scratch import for_launcher
from gpuops.numerics.derived_tolerances import BITWISE
from gpuops.numerics.distributions import Generator, generator
from gpuops.numerics.dtypes import Array
from gpuops.numerics.reference import Expectation

_SAME_BITS = replace(BITWISE, reason="the first run's result")


class Observation(NamedTuple):
    symptoms: list[Symptom]
    judges: Sequence[Judge] = ()
    exception: BaseException | None = None  # that kept it from its end
    left_out: LeftOut | None = None
    launches: int = 0


@dataclass(frozen=True)
class Subject:
    launcher: Callable[..., object]
    options: CheckOptions
    reference: Reference
    device: Device
    assemble: bool = True  # for the CPU device's own target
    printing: PrintBudget | None = field(default_factory=PrintBudget.screenful)
    _guards: Generator = field(default_factory=lambda: generator(0, "guards"))

    @property
    def output_names(self) -> list[str]:
        return output_names(len(self.reference.dtypes))

    def with_options(self, **changes: Any) -> "Subject":
        return replace(self, options=replace(self.options, **changes))

    def observe(self, scenario: Scenario) -> Observation:
        """A scenario that the launcher or the reference does not take shows nothing."""
        seen = self.run(scenario)
        of_values = [symptom for judge in seen.judges for symptom in judge.symptoms()]
        return seen._replace(symptoms=seen.symptoms + of_values)

    def run(self, scenario: Scenario) -> Observation:
        """As `observe`, but it leaves the judges unasked."""
        try:
            return self._run(scenario)
        except (OutOfMemory, MemoryError) as error:
            return Observation([], exception=error, left_out=LeftOut.by(error))

    def _run(self, scenario: Scenario) -> Observation:
        inputs = tuple(as_stored(x, scenario.layout_at(i)) for i, x in enumerate(scenario.inputs))
        scenario, reference = replace(scenario, inputs=inputs), self.reference
        is_empty = not all(x.size for x in inputs)
        exact = reference.attempt(inputs) if is_empty else reference.exact(inputs)
        if exact is None:
            return Observation([])
        expected = reference.rounded(exact)
        run = self.place(scenario, expected)
        try:
            result = self.launch(run)
            symptoms = [Symptom(found.kind, found.message, found.tensor) for found in result.damage]
            if scenario.repeats and not symptoms:
                result, symptoms = self._repeat(run, result)
        except KernelFault as fault:
            return Observation([Symptom.of_fault(fault)])
        except (CompileError, DeviceError, OutOfBudget, MemoryError):
            raise
        except OverflowError as error:  # how a launcher refuses a size
            return Observation([], exception=error, left_out=LeftOut.by(error))
        except (Exception, SystemExit) as error:
            return Observation([describe_exception(error)], exception=error)
        actual, _, poisons = zip(*result.outputs.values(), strict=True)
        judges = self.judges(scenario, actual, exact, expected, poisons)
        return Observation(symptoms, judges, launches=result.launches)

    def judges(self, scenario: Scenario, *by_output: Sequence[Any]) -> list[Judge]:
        """Takes the actual, the exact and the expected values, and then any poison."""
        outputs = enumerate(zip(*by_output, strict=True))
        return [Judge(self.options, self.reference, scenario, i, *values) for i, values in outputs]

    def place(
        self, scenario: Scenario, expected: Sequence[Array], large: Sequence[Enlarged] = ()
    ) -> GuardedRun:
        """`large` has an entry for each input and then each output, or none."""
        options, run = self.options, GuardedRun(self.device, self._guards)
        sizes, start = iter(large), options.output_init
        for position, (name, values) in enumerate(zip(options.names, scenario.inputs, strict=True)):
            run.add_input(name, values, scenario.layout_at(position), next(sizes, None))
        shared = options.updates if scenario.in_place is None else (scenario.in_place,)
        for position, (name, values) in enumerate(zip(self.output_names, expected, strict=True)):
            size = next(sizes, None)
            if position >= len(shared):
                layout = scenario.layout_at(len(run.inputs) + position - len(shared))
                run.add_output(name, values, layout, size, start)
                continue
            run.write_in_place(name, own := options.names[shared[position]])
            if not size and run.inputs[own].shape != values.shape:
                raise UsageError(
                    f"{own} is an output too, but has the shape {run.inputs[own].shape}, "
                    f"and the reference gives {values.shape}"
                )
        return run

    def launch(self, run: GuardedRun, **options: Any) -> RunResult:
        """An updated input is passed once, unless the launcher has a parameter for it again."""
        arguments = [*run.inputs.values(), *run.outputs.values()]
        updated = len(self.options.updates)
        if updated and _takes(self.launcher, len(arguments) - updated):
            del arguments[len(run.inputs) : len(run.inputs) + updated]
        options |= {"assemble": self.assemble, "printing": self.printing}
        return run.launch(lambda: self.launcher(*map(for_launcher, arguments)), **options)

    def _repeat(self, run: GuardedRun, first: RunResult) -> tuple[RunResult, list[Symptom]]:
        """Gives the result to judge: the second, unless its differing is a finding already."""
        run.restore_outputs()
        second, symptoms = self.launch(run), []
        for name, output in first.outputs.items() if self.options.deterministic else ():
            again = compare(second.outputs[name].values, Expectation(output.values, _SAME_BITS))
            if not again.ok:
                symptoms.append(Symptom("nondeterministic", again.explain(name, {})))
        return first if symptoms else second, symptoms


def describe_exception(error: BaseException) -> Symptom:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [*traceback.format_list(frames[-2:]), *traceback.format_exception_only(error)]
    return Symptom("exception", "".join(lines).rstrip(), (type(error).__name__, frames[-1].lineno))


def _takes(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # it has no signature to read
        pass
    return True
