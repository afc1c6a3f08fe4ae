"""Goes through the scenarios, and keeps one finding for each cause."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuops.numerics.dtypes import Array
from gpuops.validation.checking import verdict
from gpuops.validation.checking.diagnosis import (
    OF_VALUES,
    Diagnosis,
    diagnose,
    explain,
    explain_probe,
    trait_of,
)
from gpuops.validation.checking.findings import ADVICE
from gpuops.validation.checking.huge import Probe, run_probe
from gpuops.validation.checking.launcher import Launcher, Observation
from gpuops.validation.checking.ledger import Ledger, LeftOut
from gpuops.validation.checking.limits import NeededLimit
from gpuops.validation.checking.scenario import Scenario, Symptom, admit
from gpuops.validation.checking.shrinking import Shrinker

_MAX_FINDINGS = 10
# On a GPU any other fault ends CUDA for the process.
_SURVIVABLE = {"launch", "unwritten", "input-changed", "nondeterministic", "exception"}
_SURVIVABLE |= {*OF_VALUES, verdict.UNDERFLOW, verdict.CANCELLATION}
_PLAINLY_WRONG = ("wrong-value", "accuracy", "overflow")
_EXPLAINED_BY = {
    **dict.fromkeys(("extremes", "underflow", "cancellation"), _PLAINLY_WRONG),
    "unwritten": ("uninitialised",),
}


class Found(NamedTuple):
    kind: str
    message: str
    is_warning: bool
    case: Scenario | Probe | None
    is_fault: bool = False  # the launch itself was illegal


class Search:
    """After each finding it stops looking for what the same bug would explain."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = self._as_asked = launcher
        self.found: list[Found] = []
        self.ledger, self._is_over = Ledger(), False
        self._muted: set[Hashable] = set()

    def begin(self, scenario: Scenario, symptoms: list[Symptom], ftz: bool) -> None:
        """Takes over a launch that has been made already, in case it is the last."""
        contract = replace(self._launcher.contract, ftz=ftz)
        self._launcher = self._as_asked = replace(self._launcher, contract=contract)
        if self._notice_the_end(symptoms):
            self.ledger.note_run(scenario.shape)
            self._follow(scenario, symptoms[0], shrink=False)

    def run(self, scenarios: Iterable[Scenario], shrink: bool = True) -> None:
        for scenario in scenarios:
            if self._is_over:
                return
            is_counted = False
            while trait_of(scenario) not in self._muted and not self._is_over:
                admitted = admit(self._launcher.contract, scenario)
                symptoms, is_counted = self._observe(admitted, counts=not is_counted), True
                new = [each for each in symptoms if not self._is_muted(each)]
                if trait_of(admitted) and any(each.kind in OF_VALUES for each in new):
                    # In place nothing is ever unwritten, so that old bug shows as a wrong value.
                    plain = self._observe(replace(admitted, layout="contiguous", in_place=None))
                    if any(each.kind == "unwritten" for each in plain):
                        new = [each for each in new if each.kind not in OF_VALUES]
                if not new:
                    break
                self._follow(admitted, new[0], shrink)

    def probe(self, probes: Iterable[Probe]) -> None:
        """Only a kernel that is sound at small sizes can show that size is what breaks it."""
        for probe in probes:
            if self._is_over or any(each.is_fault and not each.is_warning for each in self.found):
                return
            symptom = run_probe(self._launcher, probe)
            if isinstance(symptom, LeftOut):
                self.ledger.left_out.append((probe.shape, symptom))
                continue
            self.ledger.note_run(probe.shape)
            if symptom and not self._is_muted(symptom):
                kind = symptom.kind if symptom.kind in ("launch", "exception") else "index-overflow"
                message = explain_probe(probe.shape, symptom)
                self.found.append(Found(kind, message, probe.is_warning, probe, is_fault=True))
                return

    def add_advice(self, scenarios: Iterable[Scenario]) -> None:
        """A wrong value that a modest limit would pass is a matter of accuracy too."""
        launcher = self._as_asked

        def pairs(smallest: Scenario) -> Iterator[tuple[Array, Array]]:
            for scenario in (smallest, *scenarios):
                if not scenario.is_extreme and trait_of(scenario) not in self._muted:
                    observation = launcher.run(admit(launcher.contract, scenario))
                    yield from (each.measurable() for each in observation.verdicts)

        for position, each in enumerate(self.found):
            is_numerical = each.kind in ("accuracy", "wrong-value") and not self._is_over
            if is_numerical and isinstance(each.case, Scenario):
                needed = NeededLimit.of(pairs(each.case), only_if_modest=each.kind != "accuracy")
                if needed:
                    lines = [ADVICE["accuracy"][0], *each.message.splitlines()[1:], str(needed)]
                    self.found[position] = each._replace(kind="accuracy", message="\n".join(lines))

    @property
    def distinct(self) -> list[Found]:
        """Less those that another finding most likely explains."""
        kinds = {each.kind for each in self.found}
        return [e for e in self.found if kinds.isdisjoint(_EXPLAINED_BY.get(e.kind, ()))]

    def _observe(self, scenario: Scenario, counts: bool = False) -> list[Symptom]:
        """A try while shrinking or diagnosing counts as no case."""
        if self._is_over:
            return []
        observation = self._launcher.observe(scenario)
        if counts:
            self._count(scenario, observation)
        self._notice_the_end(observation.symptoms)
        return observation.symptoms

    def _count(self, scenario: Scenario, observation: Observation) -> None:
        ledger = self.ledger
        if observation.left_out:
            ledger.left_out.append((scenario.shape, observation.left_out))
        elif observation.has_run:
            ledger.note_run(scenario.shape)
        ledger.launches += observation.launches
        for each in observation.verdicts:
            if each.name not in ledger.compared and each.asks_for_a_number:
                ledger.compared.add(each.name)

    def _notice_the_end(self, symptoms: list[Symptom]) -> bool:
        on_gpu = self._launcher.device.name != "cpu"
        for each in symptoms:
            is_guard_damage = each.details.startswith("stray")
            is_fatal = on_gpu and each.kind not in _SURVIVABLE and not is_guard_damage
            self._is_over |= is_fatal or each.kind == "endless"  # each try would take as long
        return self._is_over

    def _is_muted(self, symptom: Symptom) -> bool:
        return symptom.key in self._muted or symptom.kind in self._muted

    def _follow(self, scenario: Scenario, symptom: Symptom, shrink: bool) -> None:
        if shrink:
            shrinker = Shrinker(self._launcher.contract, self._observe, scenario, symptom)
            shrinker.run()
            scenario, symptom = shrinker.scenario, shrinker.symptom
        diagnosis = diagnose(self._launcher, self._observe, scenario, symptom)
        message = explain(self._launcher, scenario, symptom, diagnosis.kind)
        is_fault = symptom.kind == "launch" or symptom.kind not in _SURVIVABLE
        self.found.append(Found(diagnosis.kind, message, diagnosis.is_warning, scenario, is_fault))
        self._is_over |= len(self.found) >= _MAX_FINDINGS
        self._mute(symptom, diagnosis)

    def _mute(self, symptom: Symptom, diagnosis: Diagnosis) -> None:
        contract = self._launcher.contract
        if diagnosis.value_class:
            waived = contract.waived | {diagnosis.value_class}
            self._launcher = replace(self._launcher, contract=replace(contract, waived=waived))
        elif diagnosis.trait:
            self._muted.add(diagnosis.trait)
        elif diagnosis.kind == "accuracy":
            self._muted |= {verdict.WRONG_VALUE, verdict.UNDERFLOW, verdict.CANCELLATION}
        elif symptom.kind in OF_VALUES:
            self._muted |= {*OF_VALUES, verdict.UNDERFLOW, verdict.CANCELLATION}
        else:
            self._muted.add(symptom.key)
