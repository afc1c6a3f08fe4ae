"""What is measured, at one size: an operator's case, or a user's kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol

from gpuops.checker.scenario import Scenario, Symptom
from gpuops.checker.subject import Subject
from gpuops.checker.symptoms import FORGIVEN
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.errors import ValidationError
from gpuops.harness.compare import compare
from gpuops.harness.scratch import for_launcher
from gpuops.numerics.dtypes import Array
from gpuops.opdef.reference import expectations
from gpuops.validation.case import Case
from gpuops.validation.runner import set_up

Launching = Callable[[], object]


class Problem(Protocol):
    @property
    def layouts(self) -> Mapping[str, str]:
        """By the name of each input."""

    @property
    def shapes(self) -> Sequence[Shape]: ...

    @property
    def output_specs(self) -> Sequence[TensorSpec]: ...

    @property
    def output_init(self) -> float | None: ...

    @property
    def updates(self) -> Mapping[int, str]:
        """From an output's position to the name of the input that it is."""

    def draw(self, seed: int) -> list[Array]: ...

    def validate(self, hosts: Sequence[Array], device: Device, seed: int) -> None:
        """Runs between guard bands and under the sanitizer. Raises if anything is wrong."""

    def judge(self, hosts: Sequence[Array], results: Sequence[Array], device: Device) -> None:
        """Raises ValidationError if a value is wrong."""

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Launching: ...


@dataclass(frozen=True)
class OperatorProblem:
    case: Case
    output_init = None
    updates: ClassVar[Mapping[int, str]] = {}

    @property
    def layouts(self) -> Mapping[str, str]:
        return {name: self.case.layout_of(name) for name in self.case.operator.input_names}

    @property
    def shapes(self) -> Sequence[Shape]:
        return self.case.shapes

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        return self.case.output_specs

    def draw(self, seed: int) -> list[Array]:
        return list(self.case.draw(seed).values())

    def validate(self, hosts: Sequence[Array], device: Device, seed: int) -> None:
        run = set_up(self.case, dict(zip(self.layouts, hosts, strict=True)), device, seed)
        run.judge(run.launch(run.run_plan), self.case.operator.inputs_at)

    def judge(self, hosts: Sequence[Array], results: Sequence[Array], device: Device) -> None:
        operator, named = self.case.operator, dict(zip(self.layouts, hosts, strict=True))
        expected = expectations(operator, self.case.op.attrs, hosts, device.capability)
        for comparison in map(compare, results, expected):
            if not comparison.ok:
                raise ValidationError(comparison.explain("out", named, operator.inputs_at))

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Launching:
        return self.case.op.configure(*inputs, out=list(outputs)).run


@dataclass(frozen=True)
class KernelProblem:
    """It is judged as `gpuops.check` would judge it, on ordinary values."""

    subject: Subject
    shape: Shape  # of every input
    updates: ClassVar[Mapping[int, str]] = {}

    @property
    def layouts(self) -> Mapping[str, str]:
        return dict.fromkeys(self.subject.options.names, "contiguous")

    @property
    def shapes(self) -> Sequence[Shape]:
        return [self.shape] * len(self.layouts)

    @cached_property
    def output_specs(self) -> Sequence[TensorSpec]:
        """Extrapolated from two short inputs, since the reference is slow on a long one."""
        reference, (height, *rest) = self.subject.reference, self.shape
        two, three = (
            reference.exact(reference.samples([(rows, *rest)] * len(self.layouts)))
            for rows in (2, 3)
        )
        specs = []
        for a, b, dtype in zip(two, three, reference.dtypes, strict=True):
            shape = tuple(m + (n - m) * (height - 2) for m, n in zip(a.shape, b.shape, strict=True))
            specs.append(TensorSpec(shape, dtype))
        return specs

    @property
    def output_init(self) -> float | None:
        return self.subject.options.output_init

    def draw(self, seed: int) -> list[Array]:
        return self.subject.reference.samples(self.shapes, seed)

    def validate(self, hosts: Sequence[Array], device: Device, seed: int) -> None:
        observation = self.subject.observe(Scenario(tuple(hosts)))
        if observation.exception:
            raise observation.exception
        raise_for(observation.symptoms)

    def judge(self, hosts: Sequence[Array], results: Sequence[Array], device: Device) -> None:
        reference = self.subject.reference
        exact, scenario = reference.exact(hosts), Scenario(tuple(hosts))
        for judge in self.subject.judges(scenario, results, exact, reference.rounded(exact)):
            raise_for([*judge.symptoms()])

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Launching:
        arguments: list[Any] = list(map(for_launcher, (*inputs, *outputs)))
        return partial(self.subject.launcher, *arguments)


def raise_for(symptoms: Sequence[Symptom]) -> None:
    for symptom in symptoms:
        if symptom.kind not in FORGIVEN:  # of which a check only warns
            raise ValidationError(f"{symptom.kind}: {symptom.details}")
