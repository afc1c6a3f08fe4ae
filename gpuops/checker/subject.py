"""What a check tests: the caller's launcher, against the reference, one scenario at a time."""

import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpuops.checker.approximations import MovedRuns
from gpuops.checker.arrays import handing_out
from gpuops.checker.calling import call_launcher, returned_outputs, returns_its_outputs
from gpuops.checker.judging import Judge
from gpuops.checker.launched_kernels import LaunchedKernels
from gpuops.checker.ledger import LeftOut
from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Answer, Reference
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.checker.symptoms import FORGIVEN
from gpuops.checker.tensor_cores import Hardware
from gpuops.checker.values import CROWDING, ORDINARY, SPARSE
from gpuops.core.kernel import recording
from gpuops.devices.protocol import Device
from gpuops.emulator.line_coverage.counters import LineHits
from gpuops.emulator.native.abi import Moves
from gpuops.emulator.options import LaunchLog, OutOfBudget, PrintBudget
from gpuops.emulator.schedules import IN_ORDER
from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory, UsageError
from gpuops.harness.compare import compare
from gpuops.harness.large import Enlarged
from gpuops.harness.layouts import as_stored
from gpuops.harness.locating import users_line
from gpuops.harness.run import GuardedRun, RunResult
from gpuops.numerics.derived_tolerances import BITWISE
from gpuops.numerics.distributions import Generator, generator
from gpuops.numerics.dtypes import Array
from gpuops.numerics.reference import Expectation

_SAME_BITS = replace(BITWISE, reason="the first run's result")
SILENCE = PrintBudget(characters=-1)
_PATIENCE = 16  # in another order, a wait so many times as long is a hang
_NO_FIT = "gives what the output cannot hold"


class Observation(NamedTuple):
    symptoms: list[Symptom]
    judges: Sequence[Judge] = ()
    exception: BaseException | None = None  # that kept it from its end
    left_out: LeftOut | None = None
    launches: int = 0
    moved_runs: MovedRuns | None = None


@dataclass(frozen=True)
class Subject:
    launcher: Callable[..., object]
    options: CheckOptions
    reference: Reference
    device: Device
    assemble: bool = True  # for the CPU device's own target
    compares_values: bool = True  # there is no need once they are known to be wrong
    excused: tuple[Hashable, ...] = ()  # the causes of the accepted faults
    printing: PrintBudget | None = field(default_factory=PrintBudget.screenful)
    line_hits: LineHits | None = None
    kernels: LaunchedKernels = field(default_factory=LaunchedKernels)
    _guards: Generator = field(default_factory=lambda: generator(0, "guards"))

    @property
    def output_names(self) -> list[str]:
        return self.options.output_names(len(self.reference.dtypes))

    @property
    def returns_outputs(self) -> bool:
        return returns_its_outputs(self.launcher, self.options)

    @property
    def placed_outputs(self) -> list[str]:
        """Those that get memory of their own."""
        outputs = enumerate(self.output_names * (not self.returns_outputs))
        return [name for position, name in outputs if position not in self.options.updates]

    @property
    def hardware(self) -> Hardware:
        """Of the launcher's latest call."""
        return Hardware(self.device.capability, self.kernels.tensor_cores)

    @property
    def spent(self) -> float:
        """The work so far, in instructions. An element of the reference's costs about three."""
        return self.kernels.instructions + 3 * self.reference.elements_seen

    def with_options(self, **changes: Any) -> "Subject":
        return replace(self, options=replace(self.options, **changes))

    def under(self, options: CheckOptions) -> "Subject":
        """With other conditions, which the reference's samples must meet too."""
        return replace(self, options=options, reference=self.reference.under(options))

    def observe(self, scenario: Scenario) -> Observation:
        """A scenario that the launcher or the reference does not take shows nothing."""
        seen = self.run(scenario)
        of_values = [
            found for judge in seen.judges for found in judge.symptoms(self.compares_values)
        ]
        symptoms = seen.symptoms + of_values
        if seen.moved_runs and all(found.kind in FORGIVEN for found in symptoms):
            symptoms += seen.moved_runs.symptoms()
        return seen._replace(symptoms=symptoms)

    def run(self, scenario: Scenario) -> Observation:
        """As `observe`, but it leaves the judges unasked."""
        try:
            return self._run(scenario)
        except (OutOfMemory, MemoryError) as error:
            return Observation([], exception=error, left_out=LeftOut.by(error))

    def _run(self, scenario: Scenario) -> Observation:
        inputs = tuple(as_stored(x, scenario.layout_at(i)) for i, x in enumerate(scenario.inputs))
        scenario = replace(scenario, inputs=inputs)
        try:
            answer = self.reference.answer(scenario)
        except UsageError as error:
            if scenario.is_empty(self.options):
                return Observation([])
            if not self.options.sized or scenario.values == ORDINARY:
                raise
            deed = f"raised {type(error.__cause__).__name__}" if error.__cause__ else _NO_FIT
            return Observation([], left_out=LeftOut(f"for some values, the reference {deed}"))
        run = self.place(scenario, answer.expected)
        try:
            result = self.launch(run, scenario, sanitize=scenario.values not in (SPARSE, CROWDING))
            symptoms = [Symptom(found.kind, found.message, found.tensor) for found in result.damage]
            if scenario.repeats and not symptoms:
                result, symptoms = self._repeat(run, scenario, answer, result)
        except KernelFault as fault:
            return Observation([Symptom.of_fault(fault)])
        except (CompileError, DeviceError, OutOfBudget, MemoryError):
            raise
        except OverflowError as error:  # how a launcher refuses a size
            return Observation([], exception=error, left_out=LeftOut.by(error))
        except (Exception, SystemExit) as error:
            return Observation([describe_exception(error)], exception=error)
        actual, _, poisons = zip(*(result.outputs[name] for name in self.output_names), strict=True)
        judges = self.judges(
            scenario, actual, answer.exact, answer.expected, poisons, answer.unspecified
        )
        seen = Observation(symptoms, judges, launches=result.log.launches)
        is_movable = self.kernels.approximations and self.device.is_cpu and self.compares_values
        if scenario.moves_approximations and is_movable:
            return seen._replace(moved_runs=self._moved_runs(run, scenario, answer, actual))
        return seen

    def _moved_runs(
        self, run: GuardedRun, scenario: Scenario, answer: Answer, plain: Sequence[Array]
    ) -> MovedRuns:
        def launch(moves: Moves) -> list[Array]:
            run.restore_outputs()
            result = replace(self, printing=SILENCE).launch(
                run, scenario, sanitize=False, moves=moves
            )
            return [result.outputs[name].values for name in self.output_names]

        def judge(options: CheckOptions, actual: Sequence[Array]) -> list[Judge]:
            known = answer.exact, answer.expected, [None] * len(actual), answer.unspecified
            return replace(self, options=options).judges(scenario, actual, *known)

        sites, inputs = self.kernels.approximations, scenario.inputs * self.reference.is_elementwise
        return MovedRuns(self.options, sites, answer, plain, launch, judge, inputs)

    def judges(self, scenario: Scenario, *by_output: Sequence[Any]) -> list[Judge]:
        """Takes the actual, the exact and the expected values, and then any poison and masks."""
        outputs = enumerate(zip(*by_output, strict=True))
        case = self.options, self.reference, scenario, self.hardware
        return [Judge(*case, position, *values) for position, values in outputs]

    def place(
        self, scenario: Scenario, expected: Sequence[Array], large: Sequence[Enlarged | None] = ()
    ) -> GuardedRun:
        """`large` has an entry for each input and then each output, or none."""
        options, run, count = (
            self.options,
            GuardedRun(self.device, self._guards),
            len(scenario.inputs),
        )
        sizes = list(large) or [None] * (count + len(expected))
        for i in options.tensors:
            run.add_input(options.names[i], scenario.inputs[i], scenario.layout_at(i), sizes[i])
        shared = options.updates if scenario.in_place is None else {0: scenario.in_place}
        placed = self.placed_outputs
        for position, (name, values) in enumerate(zip(self.output_names, expected, strict=True)):
            size = sizes[count + position]
            if position in shared:
                run.write_in_place(name, own := options.names[shared[position]])
                if not size and run.inputs[own].shape != values.shape:
                    raise UsageError(
                        f"{own} is an output too, but has the shape {run.inputs[own].shape}, "
                        f"and the reference gives {values.shape}"
                    )
            elif name in placed:
                layout = scenario.layout_at(count + placed.index(name))
                run.add_output(name, values, layout, size, options.output_init)
        return run

    def launch(
        self, run: GuardedRun, scenario: Scenario, reads: bool = True, **options: Any
    ) -> RunResult:
        """Outputs that the launcher returns are left out unless it `reads` them."""
        returned, log = [], LaunchLog()
        options |= {"assemble": self.assemble, "printing": self.printing, "log": log}
        options |= {"excused": self.excused} if self.excused else {}
        options["line_hits"] = self.line_hits
        # A sampled launch is there for its size, and the smaller ones have said this.
        options["trusts_relaxed_reads"] = (
            "missing_acquire" in self.options.waived or "sample" in options
        )
        if scenario.schedule != IN_ORDER:
            options["schedule"] = scenario.schedule
            options["patience"] = _PATIENCE * (self.kernels.longest_wait + 1)
        with (
            handing_out(self.options.arrays, run, is_sampled=bool(options.get("sample"))),
            recording() as kernels,
        ):
            try:
                result = run.launch(
                    lambda: returned.append(
                        call_launcher(self.launcher, self.options, run, scenario)
                    ),
                    **options,
                )
            finally:
                self.kernels.note(kernels)
                self.kernels.count(log, scenario.schedule == IN_ORDER)
        if self.returns_outputs and reads:
            result.outputs.update(returned_outputs(returned[0], self.options, scenario.point))
        return result

    def _repeat(
        self, run: GuardedRun, scenario: Scenario, answer: Answer, first: RunResult
    ) -> tuple[RunResult, list[Symptom]]:
        """Gives the result to judge: the second, unless its differing is a finding already."""
        run.restore_outputs()
        second, symptoms = self.launch(run, scenario), []
        for name, mask in zip(self.output_names, answer.unspecified, strict=True):
            before = Expectation(first.outputs[name].values, _SAME_BITS, is_open=mask)
            again = compare(second.outputs[name].values, before)
            if self.options.deterministic and not again.ok:
                symptoms.append(Symptom("nondeterministic", again.explain(name, {})))
        return first if symptoms else second, symptoms


def describe_exception(error: BaseException) -> Symptom:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [*traceback.format_list(frames[-2:]), *traceback.format_exception_only(error)]
    cause = type(error).__name__, frames[-1].lineno
    return Symptom("exception", "".join(lines).rstrip(), cause, python_line=users_line(error))
