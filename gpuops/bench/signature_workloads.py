"""The benchmark's case for a kernel with a signature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from gpuops.bench.problems import Launching, raise_for
from gpuops.bench.workloads import COUNTED_ELEMENTS, TIMED_BYTES, Workload
from gpuops.checker.calling import bind_launcher
from gpuops.checker.dry_runs import with_only_scalars
from gpuops.checker.scenario import Scenario, admit
from gpuops.checker.subject import Subject
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError
from gpuops.harness.shapes import Point
from gpuops.numerics.dtypes import Array
from gpuops.signatures.space import Constraint, SignatureSpace, describe

_COUNTED_WORK, _TIMED_WORK = 1 << 21, 1 << 33  # the reference does as much, on the host


def signature_workload(name: str, subject: Subject, given: Point) -> Workload:
    """Dimensions that are not given double together, while the case stays within its limits."""
    space = subject.options.sized
    assert space
    dtype = max((tensor.dtype for tensor in space.signature.tensors), key=lambda own: own.itemsize)
    counted = _largest(space, given, COUNTED_ELEMENTS, _COUNTED_WORK)
    timed = _largest(space, given, TIMED_BYTES // dtype.itemsize // 4, _TIMED_WORK)
    label = ",".join(f"{dimension}={extent}" for dimension, extent in given.items()) or "signature"
    at = partial(SignatureProblem, subject, space)
    return Workload(f"{name}/{dtype}/{label}", "", at, counted, timed, is_sampled=False)


def _largest(space: SignatureSpace, given: Point, elements: int, work: int) -> Shape:
    fixed = [Constraint(frozenset([n]), partial(_is, n, extent)) for n, extent in given.items()]
    targets = {**space.least, **given}
    if (best := space.nearest(targets, also=fixed)) is None:
        raise UsageError(f"no sizes with {describe(given)} meet the signature and its conditions")
    for name in [name for name in space.names[::-1] if name not in given] * 32:
        point = space.nearest({**best, name: 2 * best[name]}, name, also=fixed) or best
        best = point if max(space.sizes(point)) <= elements and space.work(point) <= work else best
    return tuple(best.values())


def _is(name: str, extent: int, known: Mapping[str, int]) -> bool:
    return known[name] == extent


@dataclass(frozen=True)
class SignatureProblem:
    """It is judged as `gpuops.check` would judge it, on ordinary values."""

    subject: Subject
    space: SignatureSpace
    extents: Shape  # of the dimensions, in their order

    @cached_property
    def _scalars(self) -> Scenario:
        return with_only_scalars(
            self.subject, dict(zip(self.space.names, self.extents, strict=True))
        )

    @property
    def layouts(self) -> Mapping[str, str]:
        options = self.subject.options
        return {options.names[position]: "contiguous" for position in options.tensors}

    @property
    def shapes(self) -> Sequence[Shape]:
        shapes = self.space.shapes(self._scalars.point)
        return [shapes[position] for position in self.subject.options.tensors]

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        outputs, point = self.space.signature.outputs, self._scalars.point
        return [TensorSpec(output.shape(point), output.dtype) for output in outputs]

    @property
    def output_init(self) -> float | None:
        return self.subject.options.output_init

    @property
    def updates(self) -> Mapping[int, str]:
        options = self.subject.options
        return {output: options.names[position] for output, position in options.updates.items()}

    def draw(self, seed: int) -> list[Array]:
        point, options = self._scalars.point, self.subject.options
        drawn = self.subject.reference.samples(self.space.shapes(point), seed, point)
        admitted = admit(options, self._scenario([drawn[i] for i in options.tensors]))
        return [admitted.inputs[position] for position in options.tensors]

    def validate(self, hosts: Sequence[Array], device: Device, seed: int) -> None:
        observation = self.subject.observe(self._scenario(hosts))
        if observation.exception:
            raise observation.exception
        raise_for(observation.symptoms)

    def judge(self, hosts: Sequence[Array], results: Sequence[Array], device: Device) -> None:
        scenario = self._scenario(hosts)
        exact, expected, masks = self.subject.reference.answer(scenario)
        poisons = [None] * len(results)
        for judge in self.subject.judges(scenario, results, exact, expected, poisons, masks):
            raise_for([*judge.symptoms()])

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Launching:
        subject = self.subject
        given = dict(zip(self.layouts, inputs, strict=True))
        results = dict(zip(subject.output_names, outputs, strict=True))
        return bind_launcher(subject.launcher, subject.options, given, results, self._scalars)

    def _scenario(self, hosts: Sequence[Array]) -> Scenario:
        scenario = self._scalars
        for position, values in zip(self.subject.options.tensors, hosts, strict=True):
            scenario = scenario.with_input(position, values)
        return scenario
