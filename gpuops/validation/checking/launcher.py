"""Runs the caller's launcher on one scenario, between guards."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpuops.core.reference import Expectation
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.emulator.options import LaunchLog, OutOfBudget, PrintBudget
from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory, UsageError
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, convert
from gpuops.numerics.limits import BITWISE
from gpuops.validation.checking.contract import Contract
from gpuops.validation.checking.ledger import LeftOut
from gpuops.validation.checking.oracle import Oracle
from gpuops.validation.checking.scenario import Scenario, Symptom
from gpuops.validation.checking.scratch import for_launcher, lending
from gpuops.validation.checking.verdict import Result, Verdict
from gpuops.validation.compare import compare
from gpuops.validation.guarded import GuardedTensor, poison
from gpuops.validation.layouts import as_stored
from gpuops.validation.watching import watched


class Observation(NamedTuple):
    symptoms: list[Symptom]
    verdicts: Sequence[Verdict] = ()
    exception: BaseException | None = None  # that kept it from its end
    left_out: LeftOut | None = None
    launches: int = 0

    @property
    def has_run(self) -> bool:
        return bool(self.symptoms or self.verdicts)


@dataclass(frozen=True)
class Launcher:
    launch: Callable[..., object]
    contract: Contract
    oracle: Oracle
    device: Device
    assemble: bool = True  # for the CPU device's own target
    printing: PrintBudget | None = field(default_factory=PrintBudget.screenful)
    _rng: np.random.Generator = field(default_factory=lambda: generator(0, "guards"))

    def observe(self, scenario: Scenario) -> Observation:
        """A scenario that the launcher or the reference does not take shows nothing."""
        seen = self.run(scenario)
        of_values = [symptom for each in seen.verdicts for symptom in each.symptoms()]
        return seen._replace(symptoms=seen.symptoms + of_values)

    def run(self, scenario: Scenario) -> Observation:
        """As `observe`, but it leaves the verdicts unasked."""
        try:
            return self._run(scenario)
        except (OutOfMemory, MemoryError) as error:
            return Observation([], exception=error, left_out=LeftOut.by(error))

    def _run(self, scenario: Scenario) -> Observation:
        inputs = tuple(as_stored(x, scenario.layout_at(i)) for i, x in enumerate(scenario.inputs))
        scenario = replace(scenario, inputs=inputs)
        is_empty = not all(each.size for each in inputs)
        exact = self.oracle.attempt(inputs) if is_empty else self.oracle.exact(inputs)
        if exact is None:
            return Observation([])
        expected = self.oracle.rounded(exact)
        tensors, outputs = self._place(scenario, expected)
        try:
            with lending(self.device) as scratch:
                log = self.call(list(tensors)[: len(inputs)], outputs)
            actual = [each.get() for each in outputs]
            symptoms = _damage(tensors | scratch)
            if scenario.repeats and not symptoms:
                symptoms += self._repeat(list(tensors)[: len(inputs)], outputs, actual)
        except KernelFault as fault:
            return Observation([Symptom(fault.kind, str(fault), fault.cause)])
        except (CompileError, DeviceError, OutOfBudget, MemoryError):
            raise
        except OverflowError as error:  # how a launcher declares its largest size
            return Observation([], exception=error, left_out=LeftOut.by(error))
        except (Exception, SystemExit) as error:
            return Observation([describe_exception(error)], exception=error)

        results = zip(self.output_names, range(len(outputs)), actual, expected, exact, strict=True)
        verdicts = [
            Verdict(self.contract, self.oracle, scenario, Result(*fields, output.poison))
            for fields, output in zip(results, outputs, strict=True)
        ]
        return Observation(symptoms, verdicts, launches=log.launches)

    @property
    def output_names(self) -> list[str]:
        count = len(self.oracle.dtypes)
        return [f"out{i}" for i in range(count)] if count > 1 else ["out"]

    def call(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any
    ) -> LaunchLog:
        """An updated input is passed once, unless the launcher has a parameter for it again."""
        arguments = [*inputs, *outputs[len(self.contract.updates) :]]
        if self.contract.updates and not _takes(self.launch, len(arguments)):
            arguments = [*inputs, *outputs]
        return watched(
            lambda: self.launch(*map(for_launcher, arguments)),
            self.device,
            assemble=self.assemble,
            printing=self.printing,
            **options,
        )

    def _place(
        self, scenario: Scenario, expected: Sequence[Array]
    ) -> tuple[dict[GuardedTensor, str], list[GuardedTensor]]:
        """Every tensor with its name, the inputs first; and the outputs."""
        contract, tensors = self.contract, dict[GuardedTensor, str]()

        def add(name: str, values: Array, is_poison: bool = False) -> GuardedTensor:
            layout = scenario.layout_at(len(tensors))
            tensor = GuardedTensor(
                values,
                layout=layout,
                device=self.device,
                rng=self._rng,
                is_poison=is_poison,
                name=name,
            )
            tensors[tensor] = name
            return tensor

        inputs = list(map(add, contract.names, scenario.inputs))
        shared = contract.updates if scenario.in_place is None else (scenario.in_place,)
        outputs = [inputs[position] for position in shared]
        for output, values in zip(outputs, expected, strict=False):
            if output.shape != values.shape:
                raise UsageError(
                    f"{tensors[output]} is an output too, but has the shape {output.shape}, "
                    f"and the reference gives {values.shape}"
                )
        for name, values in list(zip(self.output_names, expected, strict=True))[len(outputs) :]:
            if contract.output_init is None:
                outputs.append(
                    add(name, poison(values.shape, values.dtype, values), is_poison=True)
                )
            else:
                start = convert(contract.output_init, values.dtype)
                outputs.append(add(name, np.broadcast_to(start, values.shape)))
        for tensor in set(inputs) - set(outputs):
            tensor.forbid_changes()
        for output in outputs:
            output.note_written()
        return tensors, outputs

    def _repeat(
        self, inputs: Sequence[Tensor], outputs: Sequence[GuardedTensor], first: list[Array]
    ) -> list[Symptom]:
        """Puts the second run's results in `first`, so that they are the ones judged."""
        for output in outputs:
            output.restore()
        with lending(self.device):
            self.call(inputs, outputs)
        symptoms, reason = [], "the first run's result"
        for position, (name, output) in enumerate(zip(self.output_names, outputs, strict=True)):
            again = compare(
                output.get(), Expectation(first[position], replace(BITWISE, reason=reason))
            )
            if self.contract.deterministic and not again.ok:
                symptoms.append(Symptom("nondeterministic", again.explain(name, {})))
            else:
                first[position] = again.actual
        return symptoms


def describe_exception(error: BaseException) -> Symptom:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [*traceback.format_list(frames[-2:]), *traceback.format_exception_only(error)]
    return Symptom("exception", "".join(lines).rstrip(), (type(error).__name__, frames[-1].lineno))


def _damage(tensors: dict[GuardedTensor, str]) -> list[Symptom]:
    return [
        Symptom("out-of-bounds" if line.startswith("stray") else "input-changed", line, name)
        for tensor, name in tensors.items()
        for line in tensor.damage(name)
    ]


def _takes(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # it has no signature to read
        pass
    return True
