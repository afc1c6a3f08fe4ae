"""Goes through the scenarios, and keeps one finding for each cause."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuops.checker import judging
from gpuops.checker.advice import NeededTolerance
from gpuops.checker.diagnosis import (
    OF_VALUES,
    Diagnosis,
    diagnose,
    explain,
    explain_probe,
    trait_of,
)
from gpuops.checker.huge_sizes import Probe, probes, run_probe
from gpuops.checker.ledger import Ledger, LeftOut
from gpuops.checker.scenario import Scenario, Symptom, admit
from gpuops.checker.scenarios import Scenarios
from gpuops.checker.shrinking import Shrinker
from gpuops.checker.subject import Observation, Subject
from gpuops.compiler.options import flushes_subnormals
from gpuops.core.kernel import recording
from gpuops.errors import GpuopsError, OutOfMemory, TimeLimit, UsageError
from gpuops.numerics.dtypes import Array

_ON_THE_CPU = (
    ". On the CPU it gets tensors that a Kernel takes, with shape, dtype, size, ndim and strides"
)
_MAX_FINDINGS = 10
# Any other symptom shows a kernel that would end CUDA for its process.
_SURVIVABLE = {"launch", "unwritten", "input-changed", "nondeterministic", "exception"}
_SURVIVABLE |= {*OF_VALUES, judging.UNDERFLOW, judging.CANCELLATION}
_PLAINLY_WRONG = ("wrong-value", "accuracy", "overflow")
_EXPLAINED_BY = {
    **dict.fromkeys(("extremes", "underflow", "cancellation"), _PLAINLY_WRONG),
    "unwritten": ("uninitialised",),
}


class Found(NamedTuple):
    kind: str
    message: str
    is_warning: bool = True
    case: Scenario | Probe | None = None
    symptom: Symptom | None = None
    is_fault: bool = False  # the launch itself was illegal

    @property
    def is_fatal(self) -> bool:
        return self.is_fault and not self.is_warning


class Search:
    """After each finding it stops looking for what the same bug would explain."""

    def __init__(self, subject: Subject, seed: int, replayed: Scenario | Probe | None) -> None:
        self._subject = self._as_asked = subject
        self._seed, self._replayed = seed, replayed
        self.found: list[Found] = []
        self.ledger, self._is_over = Ledger(), False
        self._muted: set[Hashable] = set()

    def run(self, with_huge_sizes: bool) -> "Search":
        try:
            self._try_out()
            if isinstance(self._replayed, Probe):
                self._probe([self._replayed])
            elif self._replayed:
                self._go_through([self._replayed], shrink=False)
            else:
                scenarios = Scenarios(self._subject.options, self._subject.reference, self._seed)
                self._go_through(scenarios, shrink=True)
                self._add_advice(scenarios)
                if with_huge_sizes:
                    self._probe(probes(self._as_asked))
        except TimeLimit as limit:
            self.found.append(Found("timeout", str(limit), is_warning=False, is_fault=True))
        return self

    def _try_out(self) -> None:
        """Raises if the launcher cannot run at all, which says nothing of its kernel."""
        subject = self._subject
        scenario = Scenario(tuple(subject.reference.samples(subject.options.modest_shapes)))
        with recording() as kernels:
            symptoms, _, error, *_ = subject.observe(scenario)
        if isinstance(error, MemoryError):
            raise OutOfMemory(f"out of memory: {error}")
        if isinstance(error, GpuopsError):
            raise error
        if error:
            shapes = ", ".join(str(x.shape) for x in scenario.inputs)
            on_cpu = subject.device.name == "cpu"
            wants_cupy = on_cpu and isinstance(error, TypeError | AttributeError)
            raise UsageError(
                f"the launcher raised {type(error).__name__} for the shapes {shapes}: {error}"
                + _ON_THE_CPU * wants_cupy
            ) from error
        if subject.options.ftz is None:
            flags = [kernel.module.program.source.options for kernel in kernels]
            ftz = not flags or any(map(flushes_subnormals, flags))
            self._subject = self._as_asked = subject.with_options(ftz=ftz)
        if self._notice_the_end(symptoms):  # this launch was the last
            self.ledger.note_run(scenario.shape)
            self._follow(scenario, symptoms[0], shrink=False)

    def _go_through(self, scenarios: Iterable[Scenario], shrink: bool) -> None:
        for scenario in scenarios:
            if self._is_over:
                return
            is_counted = False
            while trait_of(scenario) not in self._muted and not self._is_over:
                admitted = admit(self._subject.options, scenario)
                symptoms, is_counted = self._observe(admitted, counts=not is_counted), True
                new = [seen for seen in symptoms if not self._is_muted(seen)]
                if trait_of(admitted) and any(seen.kind in OF_VALUES for seen in new):
                    # In place nothing is ever unwritten, so that old bug shows as a wrong value.
                    plain = self._observe(replace(admitted, layout="contiguous", in_place=None))
                    if any(seen.kind == "unwritten" for seen in plain):
                        new = [seen for seen in new if seen.kind not in OF_VALUES]
                if not new:
                    break
                self._follow(admitted, new[0], shrink)

    def _probe(self, probes: Iterable[Probe]) -> None:
        """Only a kernel that is sound at small sizes can show that size is what breaks it."""
        for probe in probes:
            if self._is_over or any(found.is_fatal for found in self.found):
                return
            symptom = run_probe(self._subject, probe)
            if isinstance(symptom, LeftOut):
                self.ledger.left_out.append((probe.shape, symptom))
                continue
            self.ledger.note_run(probe.shape)
            if symptom and not self._is_muted(symptom):
                kind = symptom.kind if symptom.kind in ("launch", "exception") else "index-overflow"
                message = explain_probe(probe.shape, symptom)
                self.found.append(Found(kind, message, probe.is_warning, probe, is_fault=True))
                return

    def _add_advice(self, scenarios: Iterable[Scenario]) -> None:
        """A wrong value that a modest tolerance would pass is a matter of accuracy too."""
        subject = self._as_asked

        def pairs(smallest: Scenario) -> Iterator[tuple[Array, Array]]:
            for scenario in (smallest, *scenarios):
                if not scenario.values.is_extreme and trait_of(scenario) not in self._muted:
                    observation = subject.run(admit(subject.options, scenario))
                    yield from (judge.measurable() for judge in observation.judges)

        for position, found in enumerate(self.found):
            is_numerical = found.kind in ("accuracy", "wrong-value") and not self._is_over
            if is_numerical and found.symptom and isinstance(found.case, Scenario):
                needed = NeededTolerance.of(pairs(found.case), found.kind != "accuracy")
                if needed:
                    message = f"{explain(subject, found.case, found.symptom, 'accuracy')}\n{needed}"
                    self.found[position] = found._replace(kind="accuracy", message=message)

    @property
    def distinct(self) -> list[Found]:
        """Less those that another finding most likely explains."""
        kinds = {found.kind for found in self.found}
        return [f for f in self.found if kinds.isdisjoint(_EXPLAINED_BY.get(f.kind, ()))]

    def _observe(self, scenario: Scenario, counts: bool = False) -> list[Symptom]:
        """A try while shrinking or diagnosing counts as no case."""
        if self._is_over:
            return []
        observation = self._subject.observe(scenario)
        if counts:
            self._count(scenario, observation)
        self._notice_the_end(observation.symptoms)
        return observation.symptoms

    def _count(self, scenario: Scenario, observation: Observation) -> None:
        ledger = self.ledger
        if observation.left_out:
            ledger.left_out.append((scenario.shape, observation.left_out))
        elif observation.symptoms or observation.judges:
            ledger.note_run(scenario.shape)
        ledger.launches += observation.launches
        for judge in observation.judges:
            if judge.name not in ledger.compared and judge.asks_for_a_number:
                ledger.compared.add(judge.name)

    def _notice_the_end(self, symptoms: list[Symptom]) -> bool:
        on_gpu = self._subject.device.name != "cpu"
        for symptom in symptoms:
            is_fatal = on_gpu and bool(symptom.fault) and symptom.kind != "launch"
            self._is_over |= is_fatal or symptom.kind == "endless"  # each try would take as long
        return self._is_over

    def _is_muted(self, symptom: Symptom) -> bool:
        return symptom.key in self._muted or symptom.kind in self._muted

    def _follow(self, scenario: Scenario, symptom: Symptom, shrink: bool) -> None:
        if shrink:
            shrinker = Shrinker(self._subject.options, self._observe, scenario, symptom)
            shrinker.run()
            scenario, symptom = shrinker.scenario, shrinker.symptom
        diagnosis = diagnose(self._subject, self._observe, scenario, symptom)
        message = explain(self._subject, scenario, symptom, diagnosis.kind)
        is_fault = symptom.kind == "launch" or symptom.kind not in _SURVIVABLE
        kind, is_warning, *_ = diagnosis
        self.found.append(Found(kind, message, is_warning, scenario, symptom, is_fault))
        self._is_over |= len(self.found) >= _MAX_FINDINGS
        self._mute(symptom, diagnosis)

    def _mute(self, symptom: Symptom, diagnosis: Diagnosis) -> None:
        if diagnosis.value_class:
            waived = self._subject.options.waived | {diagnosis.value_class}
            self._subject = self._subject.with_options(waived=waived)
        elif diagnosis.trait:
            self._muted.add(diagnosis.trait)
        elif diagnosis.kind == "accuracy":
            self._muted |= {judging.WRONG_VALUE, judging.UNDERFLOW, judging.CANCELLATION}
        elif symptom.kind in OF_VALUES:
            self._muted |= {*OF_VALUES, judging.UNDERFLOW, judging.CANCELLATION}
        else:
            self._muted.add(symptom.key)
