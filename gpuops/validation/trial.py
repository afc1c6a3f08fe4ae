"""One launch between guard bands, judged by every rule of comparison."""

from collections.abc import Callable, Mapping, Sequence

from gpuops.core import walk
from gpuops.core.plan import Plan
from gpuops.core.reference import Expectation
from gpuops.core.spec import Shape
from gpuops.devices.protocol import Device
from gpuops.errors import ValidationError
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array
from gpuops.validation.case import Case
from gpuops.validation.compare import compare
from gpuops.validation.evidence import Evidence, asks_for_a_number
from gpuops.validation.guarded import GuardedTensor, poison
from gpuops.validation.watching import watched


class Trial:
    """The inputs and the poisoned outputs of a case, on the device and in its layouts."""

    def __init__(
        self,
        case: Case,
        hosts: Mapping[str, Array],
        expected: Mapping[str, Expectation],
        device: Device,
        seed: int,
    ) -> None:
        self._case, self._hosts, self.expected = case, hosts, expected
        self._device, self._launches = device, 0
        self._plan: Plan | None = None
        rng = generator(seed, case.id, "guards")
        self.results: list[Array] = []
        self.inputs = {
            name: GuardedTensor(
                values, layout=case.layout_of(name), device=device, rng=rng, name=name
            )
            for name, values in hosts.items()
        }
        for name in self.inputs.keys() - {case.in_place}:
            self.inputs[name].forbid_changes()
        self.outputs = {}
        for position, (name, (values, *_)) in enumerate(expected.items()):
            if case.in_place and position == 0:
                self.outputs[name] = self.inputs[case.in_place]
            else:
                self.outputs[name] = GuardedTensor(
                    poison(values.shape, values.dtype, values),
                    layout=case.layout_of("out"),
                    device=device,
                    rng=rng,
                    is_poison=True,
                    name=name,
                )

    def run(self, sanitize: bool = True) -> None:
        """A second run reuses the plan."""

        def launch() -> None:
            self._plan = self._plan or self.configure()
            self._plan.run()

        self._launches = watched(launch, self._device, sanitize).launches

    def configure(self) -> Plan:
        with walk.force(index_bits=self._case.index_bits):
            return self._case.configure([*self.inputs.values()], [*self.outputs.values()])

    def reset(self) -> None:
        for tensor in self.outputs.values():
            tensor.restore()

    def judge(self, inputs_at: Callable[..., Sequence[Shape]] | None = None) -> Evidence:
        """Raises ValidationError if anything is wrong."""
        problems, worst = [], []
        self.results = [each.get() for each in self.outputs.values()]
        for (name, output), result in zip(self.outputs.items(), self.results, strict=True):
            comparison = compare(result, self.expected[name], output.poison)
            if not comparison.ok:
                problems.append(comparison.explain(name, self._hosts, inputs_at))
            if comparison.worst:
                worst.append(comparison.worst)
        names = {tensor: name for name, tensor in [*self.outputs.items(), *self.inputs.items()]}
        for tensor, name in names.items():
            problems += tensor.damage(name)
        if problems:
            raise ValidationError("\n".join(problems), worst=max(worst, default=None))
        filled = [each for each in self.expected.values() if each.values.size]
        has_compared = bool(filled) and all(map(asks_for_a_number, filled))
        return Evidence(max(worst, default=None), self._launches, has_compared)
