"""Goes through the scenarios, and keeps one finding for each cause."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from gpuops.checker import accepting, assumptions, contracts
from gpuops.checker import symptoms as kinds
from gpuops.checker.advice import NeededTolerance, describe_precision, precision_that_explains
from gpuops.checker.diagnosis import Diagnosis, diagnose, explain, trait_of
from gpuops.checker.found import Found, distinct
from gpuops.checker.huge_points import probe_groups
from gpuops.checker.huge_sizes import Probe, probes
from gpuops.checker.ledger import Ledger
from gpuops.checker.orders import assumes_block_order, with_the_order_that_matters
from gpuops.checker.pinpointing import pinpoint
from gpuops.checker.probing import assumes_a_grid_limit, grid_limit_findings, probe_findings
from gpuops.checker.reruns import Reruns
from gpuops.checker.scenario import Scenario, Symptom, admit
from gpuops.checker.scenarios import Scenarios
from gpuops.checker.shrinking import Shrinker
from gpuops.checker.signature_scenarios import SignatureScenarios
from gpuops.checker.subject import Observation, Subject
from gpuops.checker.tensor_cores import CorePrecision
from gpuops.checker.values import CROWDING, SPARSE
from gpuops.compiler.options import flushes_subnormals
from gpuops.core.kernel import recording
from gpuops.emulator.faults import FindingOrigin
from gpuops.emulator.schedules import IN_ORDER
from gpuops.errors import GpuopsError, OutOfMemory, TimeLimit, UsageError
from gpuops.numerics.dtypes import Array

_ON_THE_CPU = (
    ". On the CPU it gets tensors that a Kernel takes, with shape, dtype, size, ndim and strides"
)
_MAX_FINDINGS, _MAX_CONTRACTS = 10, 3
# Any other symptom shows a kernel that would end CUDA for its process.
_SURVIVABLE = {"launch", "unwritten", "input-changed", "nondeterministic", "exception"}
_SURVIVABLE |= {*kinds.OF_VALUES, *kinds.FORGIVEN}
_NEWER_WARNINGS = (
    kinds.LOST_DIGITS,
    kinds.TIE,
    kinds.PRECISION,
    kinds.NO_NUMBER,
    kinds.MISSING_ACQUIRE,
)


class Search:
    """After each finding it stops looking for what the same bug would explain."""

    def __init__(self, subject: Subject, seed: int, replayed: Scenario | Probe | None) -> None:
        self._subject = self._as_asked = subject
        self._seed, self._replayed = seed, replayed
        self.found: list[Found] = []
        self.ledger, self._is_over = Ledger(), False
        self._muted: set[Hashable] = set()
        if "block_order" in subject.options.waived:
            self._muted.add(kinds.BLOCK_ORDER)
        self._scenarios: Scenarios | None = None  # None once a contract has outdated them

    @property
    def kernel(self) -> FindingOrigin | None:
        """For a finding that names none."""
        return self._subject.kernels.origin

    def spare(self, other: "Search") -> None:
        """Leaves out what that search saw an assumption forbid, since it would end CUDA."""
        self._muted |= {
            found.kind for found in other.found if found.is_fault and found.is_assumption
        }
        for found in (found for found in other.found if found.is_fault):
            if found.acceptance and found.acceptance.unless:
                self._go_on_under([found.acceptance.unless])
            elif found.acceptance:
                self._muted.add(found.kind)

    def run(self, with_huge_sizes: bool) -> "Search":
        try:
            self._try_out()
            whole = self._as_asked
            if isinstance(self._replayed, Probe):
                self._probe([[self._replayed]])
            elif self._replayed:
                # The run in order shows how long blocks may rightly wait in another.
                if self._replayed.schedule != IN_ORDER:
                    self._subject.run(replace(self._replayed, schedule=IN_ORDER))
                self._go_through([self._replayed])
            else:
                while (scenarios := self._scenarios) is None:
                    kind = SignatureScenarios if self._subject.options.sized else Scenarios
                    self._scenarios = kind(self._as_asked, self._seed)
                    reruns = Reruns(self._as_asked, self._scenarios, self._seed, self._muted)
                    self._go_through(reruns)
                    self.ledger.uncrowded = reruns.unreached
                self._add_advice(scenarios)
                if isinstance(scenarios, SignatureScenarios):
                    self.ledger.unreached = scenarios.sweep.describe_unreached()
                    self._probe(
                        probe_groups(self._as_asked, scenarios.sweep) if with_huge_sizes else ()
                    )
                elif with_huge_sizes:
                    self._probe([probe] for probe in probes(self._as_asked))
            whole = replace(whole, excused=self._subject.excused)
            self.found = [pinpoint(whole, found, self._seed) for found in self.found]
        except TimeLimit as limit:
            self.found.append(Found("timeout", str(limit), is_warning=False, is_fault=True))
        return self

    def _try_out(self) -> None:
        """Raises if the launcher cannot run at all, which says nothing of its kernel."""
        subject = self._subject
        scenario = subject.reference.sample()
        with recording() as kernels:
            symptoms, _, error, *_ = subject.observe(scenario)
        if isinstance(error, MemoryError):
            raise OutOfMemory(f"out of memory: {error}")
        if isinstance(error, GpuopsError):
            raise error
        if error:
            shapes = ", ".join(str(x.shape) for x in scenario.inputs)
            on_cpu = subject.device.is_cpu
            wants_cupy = on_cpu and isinstance(error, TypeError | AttributeError)
            raise UsageError(
                f"the launcher raised {type(error).__name__} for the shapes {shapes}: {error}"
                + _ON_THE_CPU * wants_cupy
                + ". If it takes only some sizes, give where"
                * bool(subject.options.sized and not wants_cupy)
            ) from error
        if subject.options.ftz is None:
            flags = [kernel.module.program.source.options for kernel in kernels]
            ftz = not flags or any(map(flushes_subnormals, flags))
            self._subject = self._as_asked = subject.with_options(ftz=ftz)
        if self._notice_the_end(symptoms):  # this launch was the last
            self.ledger.note_run(scenario.shape)
            self._follow(scenario, symptoms[0])

    def _go_through(self, scenarios: Iterable[Scenario]) -> None:
        for scenario in scenarios:
            is_counted, options = False, self._subject.options
            while trait_of(options, scenario) not in self._muted and not self._is_over:
                admitted = admit(self._subject.options, scenario)
                symptoms, is_counted = self._observe(admitted, counts=not is_counted), True
                new = [seen for seen in symptoms if not self._is_muted(seen)]
                is_laid_out = admitted.layout != "contiguous" or admitted.in_place is not None
                if is_laid_out and any(seen.kind in kinds.OF_VALUES for seen in new):
                    # In place nothing is ever unwritten, so that old bug shows as a wrong value.
                    plain = self._observe(replace(admitted, layout="contiguous", in_place=None))
                    if any(seen.kind == "unwritten" for seen in plain):
                        new = [seen for seen in new if seen.kind not in kinds.OF_VALUES]
                if not new:
                    break
                self._follow(admitted, min(new, key=lambda seen: seen.kind in kinds.FORGIVEN))
                if kinds.APPROXIMATE in self._muted:
                    scenario = replace(scenario, moves_approximations=False)
                if scenario.schedule != IN_ORDER and kinds.BLOCK_ORDER in self._muted:
                    break
                if self._scenarios is None and not self._replayed:
                    return
            if self._is_over:
                return

    def _probe(self, groups: Iterable[list[Probe]]) -> None:
        """Only a kernel that is sound at small sizes can show that size is what breaks it."""
        is_faulty = any(found.is_fatal for found in self.found)
        if not (self._is_over or is_faulty or "index-overflow" in self._muted):
            self.found += probe_findings(self._subject, groups, self.ledger, self._muted)

    def _add_advice(self, scenarios: Iterable[Scenario]) -> None:
        """A wrong value that a modest tolerance would pass is a matter of accuracy too."""
        subject = self._as_asked

        def pairs(smallest: Scenario) -> Iterator[tuple[Array, Array]]:
            yield from (judge.measurable() for judge in subject.run(smallest).judges)
            for scenario in scenarios:
                is_everyday = not (scenario.values.is_extreme or scenario.values.looks_for)
                if is_everyday and trait_of(subject.options, scenario) not in self._muted:
                    options = subject.options if subject.options.strict else self._subject.options
                    observation = subject.run(admit(options, scenario))
                    yield from (judge.measurable() for judge in observation.judges)

        for position, found in enumerate(self.found):
            case, symptom = found.case, found.symptom
            is_numerical = any(found is own for own in distinct(self.found)) and found.kind in (
                "accuracy",
                "wrong-value",
            )
            if not (is_numerical and symptom and isinstance(case, Scenario)) or self._is_over:
                continue
            if found.acceptance or isinstance(symptom.cause, CorePrecision):  # it has its advice
                continue
            options = subject.options
            dtype = precision_that_explains(subject, case) if found.kind == "accuracy" else None
            advice = [describe_precision(options, dtype)] if dtype else []
            # A tolerance takes every case again, and is no help beside those causes.
            is_own_dtype = options.sized and dtype is not None and dtype in options.dtypes
            if found.has_contract or case.values == SPARSE or is_own_dtype:
                self.found[position] = found._replace(message="\n".join([found.message, *advice]))
            elif needed := NeededTolerance.of(pairs(case), found.kind != "accuracy"):
                advice.append(needed.advice(options, subject.reference))
                message = "\n".join([explain(subject, case, symptom, "accuracy"), *advice])
                self.found[position] = found._replace(kind="accuracy", message=message)

    def _observe(self, scenario: Scenario, counts: bool = False) -> list[Symptom]:
        """A try while shrinking or diagnosing counts as no case."""
        if self._is_over:
            return []
        observation = self._subject.observe(scenario)
        if counts:
            self._count(scenario, observation)
        if scenario.schedule == IN_ORDER:  # in any other, a hang is found soon
            self._notice_the_end(observation.symptoms)
        return observation.symptoms

    def _passes(self, scenario: Scenario) -> bool:
        try:
            seen = self._observe(admit(self._subject.options, scenario))
        except UsageError:
            return False
        # A known fault is no pass: it ends the launch before anything else can show.
        is_old = (s.kind in kinds.FORGIVEN or (self._is_muted(s) and not s.fault) for s in seen)
        return not self._is_over and all(is_old)

    def _count(self, scenario: Scenario, observation: Observation) -> None:
        ledger = self.ledger
        if observation.left_out:
            ledger.left_out.append(
                (scenario.shape, observation.left_out._replace(point=scenario.point))
            )
        elif observation.symptoms or observation.judges:
            ledger.note_run(scenario.shape)
        ledger.launches += observation.launches
        for judge in observation.judges:
            if judge.name not in ledger.compared and judge.asks_for_a_number:
                ledger.compared.add(judge.name)
            if judge.unchecked_length:
                ledger.unchecked_lengths.add(judge.unchecked_length)

    def _notice_the_end(self, symptoms: list[Symptom]) -> bool:
        on_gpu = not self._subject.device.is_cpu
        for symptom in symptoms:
            is_fatal = on_gpu and bool(symptom.fault) and symptom.kind != "launch"
            self._is_over |= is_fatal or symptom.kind == "endless"  # each try would take as long
        return self._is_over

    def _is_muted(self, symptom: Symptom) -> bool:
        return symptom.key in self._muted or symptom.kind in self._muted

    def _follow(self, scenario: Scenario, symptom: Symptom) -> None:
        subject, options = self._subject, self._subject.options
        if assumes_a_grid_limit(subject, symptom):
            self.found += grid_limit_findings(subject, scenario, symptom, self._muted)
            return
        if symptom.kind == kinds.APPROXIMATE:  # its line is what matters, so it is not shrunk
            self.found.append(
                Found(symptom.kind, symptom.details, True, scenario, symptom, is_assumption=True)
            )
            self._muted.add(symptom.kind)
            return
        scenario = replace(scenario, moves_approximations=False)
        scenario, symptom = with_the_order_that_matters(self._observe, scenario, symptom)
        if (waits := assumes_block_order(scenario, symptom)) and kinds.BLOCK_ORDER in self._muted:
            return
        is_costly = waits or symptom.kind == "endless" or scenario.values in (SPARSE, CROWDING)
        if is_open := not (self._replayed or self._is_over or is_costly):
            shrinker = Shrinker(subject, self._observe, scenario, symptom)
            shrinker.run()
            scenario, symptom = shrinker.scenario, shrinker.symptom
        diagnosis = diagnose(subject, self._observe, scenario, symptom)
        kind, is_warning, *_ = diagnosis
        is_newer = symptom.kind in _NEWER_WARNINGS or kind == kinds.BLOCK_ORDER
        is_assumed = is_warning and (not options.strict or is_newer)
        describe = assumptions.describe_assumption if is_assumed else explain
        message = describe(subject, scenario, symptom, kind)
        is_fault = symptom.kind == "launch" or symptom.kind not in _SURVIVABLE
        found = Found(kind, message, is_warning, scenario, symptom, is_fault, is_assumed)
        if accepted := self._accept(found, diagnosis):
            self.found.append(accepted)
            return
        is_plain = is_open and diagnosis == Diagnosis(kind) and not scenario.values.looks_for
        is_plain &= not isinstance(symptom.cause, CorePrecision)
        if is_plain and (clauses := self._contract(scenario)):
            conditions = [clause.condition for clause in clauses]
            message += "\n" + contracts.describe(
                clauses, options.spell_where(*options.contracts, *conditions)
            )
            found = found._replace(message=message, has_contract=True)
            self._go_on_under(conditions)
        else:
            self._mute(symptom, diagnosis)
        self.found.append(found)
        counted = (not (found.is_assumption or found.acceptance) for found in self.found)
        self._is_over |= sum(counted) >= _MAX_FINDINGS

    def _accept(self, found: Found, diagnosis: Diagnosis) -> Found | None:
        """Only if the search can then see whatever lies behind it."""
        subject, symptom = self._subject, found.symptom
        kinds_accepted = [acceptance.kind for acceptance in subject.options.acceptances]
        if not symptom or found.is_warning or self._is_over or found.kind not in kinds_accepted:
            return None
        found = pinpoint(subject, found, self._seed)
        if not (acceptance := accepting.for_found(subject, found, self.found)):
            return None
        if acceptance.unless and self._replayed:
            self._mute(symptom, diagnosis)
        elif acceptance.unless:
            self._go_on_under([acceptance.unless])
        elif accepting.is_excusable(symptom) and symptom.cause not in subject.excused:
            excused = (*subject.excused, symptom.cause)
            self._subject = replace(subject, excused=excused)
            self._as_asked, self._scenarios = replace(self._as_asked, excused=excused), None
        elif not accepting.hides_nothing(diagnosis):
            return None
        elif diagnosis.value_class or diagnosis.trait:
            self._mute(symptom, diagnosis)
        else:
            self._muted.add(symptom.key)
        return found._replace(is_warning=True, acceptance=acceptance)

    def _contract(self, smallest: Scenario) -> list[contracts.Clause]:
        scenarios, count = self._scenarios, sum(found.has_contract for found in self.found)
        if not isinstance(scenarios, SignatureScenarios) or count >= _MAX_CONTRACTS:
            return []
        if smallest.is_empty(self._subject.options) or smallest.repeats:
            return []
        return contracts.ContractFinder(self._subject, scenarios, self._passes).find(smallest)

    def _go_on_under(self, conditions: list[str]) -> None:
        options = self._as_asked.options.narrowed(*conditions)
        self._as_asked = self._as_asked.under(options)
        self._subject = self._subject.under(replace(options, waived=self._subject.options.waived))
        self._scenarios = None

    def _mute(self, symptom: Symptom, diagnosis: Diagnosis) -> None:
        if diagnosis.value_class:
            waived = self._subject.options.waived | {diagnosis.value_class}
            self._subject = self._subject.with_options(waived=waived)
        elif diagnosis.trait:
            self._muted.add(diagnosis.trait)
        elif diagnosis.kind == "accuracy":
            self._muted |= {symptom.key, *kinds.OF_ROUNDING, kinds.MASKED, kinds.IGNORED}
        elif symptom.kind in (kinds.WRONG_VALUE, kinds.NOT_FINITE):
            self._muted |= {*kinds.OF_VALUES, *kinds.FORGIVEN}
            self._subject = replace(self._subject, compares_values=False)
        else:
            self._muted.add(symptom.key)
