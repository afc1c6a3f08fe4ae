"""A case in a guarded run, judged by every rule of comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpuops.core import walk
from gpuops.core.spec import Shape
from gpuops.devices.protocol import Device
from gpuops.errors import ValidationError
from gpuops.harness.compare import Worst, compare
from gpuops.harness.run import GuardedRun, RunResult
from gpuops.harness.vacuity import asks_for_a_number
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array
from gpuops.numerics.reference import Expectation
from gpuops.opdef.plan import Plan
from gpuops.validation.case import Case


@dataclass(frozen=True)
class Evidence:
    """What a case that passed has shown."""

    worst: Worst | None = None  # the element that came nearest to its tolerance
    launches: int = 0  # on the CPU device
    has_compared: bool = False  # a number, in each output
    zeros_would_pass: bool = False

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            max(filter(None, [self.worst, other.worst]), default=None),
            self.launches + other.launches,
            self.has_compared or other.has_compared,
            self.zeros_would_pass or other.zeros_would_pass,
        )


class CaseRun(GuardedRun):
    def __init__(
        self,
        case: Case,
        hosts: Mapping[str, Array],
        expected: Mapping[str, Expectation],
        device: Device,
        seed: int,
    ) -> None:
        super().__init__(device, generator(seed, case.id, "guards"))
        self.case, self.hosts, self.expected = case, hosts, expected
        self._plan: Plan | None = None
        for name, values in hosts.items():
            self.add_input(name, values, case.layout_of(name))
        self.add_outputs()

    def add_outputs(self) -> None:
        for name, (values, *_) in self.expected.items():
            if self.case.in_place and not self.outputs:
                self.write_in_place(name, self.case.in_place)
            else:
                self.add_output(name, values, self.case.layout_of("out"))

    def execute(self) -> RunResult:
        return self.launch(self.run_plan)

    def run_plan(self) -> None:
        """The launcher. A second launch reuses the plan."""
        if not self._plan:
            with walk.force(index_bits=self.case.index_bits):
                self._plan = self.case.configure([*self.inputs.values()], [*self.outputs.values()])
        self._plan.run()

    def judge(
        self, result: RunResult, inputs_at: Callable[..., Sequence[Shape]] | None = None
    ) -> Evidence:
        """Raises ValidationError if anything is wrong."""
        comparisons = {
            name: compare(output.values, self.expected[name], output.poison)
            for name, output in result.outputs.items()
        }
        worst = max(filter(None, (found.worst for found in comparisons.values())), default=None)
        problems = [
            c.explain(name, self.hosts, inputs_at) for name, c in comparisons.items() if not c.ok
        ]
        if problems := problems + [damage.message for damage in result.damage]:
            raise ValidationError("\n".join(problems), worst=worst, comparisons=comparisons)
        filled = [expected for expected in self.expected.values() if expected.values.size]
        has_compared = bool(filled) and all(map(asks_for_a_number, filled))
        return Evidence(worst, result.log.launches, has_compared)
