"""Names the cause of a symptom, from what its smallest scenario still needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuops.checker import symptoms as kinds
from gpuops.checker.assumptions import EMPTY
from gpuops.checker.findings import ADVICE
from gpuops.checker.huge_sizes import Probe
from gpuops.checker.options import FLOAT16, OFFSETS, CheckOptions
from gpuops.checker.orders import assumes_block_order, describe_schedule
from gpuops.checker.scenario import Observe, Scenario, Symptom, admit
from gpuops.checker.subject import Subject
from gpuops.checker.tensor_cores import CorePrecision
from gpuops.checker.value_classes import CLASSES, has_extreme_floats
from gpuops.checker.values import ORDINARY, SPARSE
from gpuops.emulator.schedules import IN_ORDER
from gpuops.harness.formatting import show_value
from gpuops.numerics.dtypes import E4M3, widen
from gpuops.signatures.space import describe

_LAYOUT_WORDS = {"offset": "one element off alignment", "offset8": "8 bytes off alignment"}
_PAST_A_CAP = "The grid stops growing just short of this size: give the kernel a grid-stride loop."
_WITH_A_SIGNATURE = {
    "input-changed": "If that is its result, name the input among the signature's outputs.",
    "exception": "",
    "overflow": "Look for an overflow, inf - inf or 0 / 0. Inputs that cannot occur go in where.",
}


class Diagnosis(NamedTuple):
    kind: str
    is_warning: bool = False
    value_class: str | None = None  # what the inputs must hold for it to show
    trait: str | None = None  # what the scenario must have


def trait_of(options: CheckOptions, scenario: Scenario) -> str | None:
    if scenario.schedule != IN_ORDER:
        return kinds.ORDER
    if scenario.in_place is not None:
        return "in-place"
    if scenario.layout == "contiguous":
        return EMPTY if not options.strict and scenario.is_empty(options) else None
    return "misaligned" if scenario.layout in OFFSETS else "strides"


def diagnose(subject: Subject, observe: Observe, scenario: Scenario, symptom: Symptom) -> Diagnosis:
    options = subject.options
    if symptom.kind in kinds.OF_ROUNDING:
        return Diagnosis(symptom.kind, is_warning=True)
    if symptom.kind == kinds.MISSING_ACQUIRE:
        return Diagnosis(symptom.kind, is_warning=True, value_class="missing_acquire")
    if assumes_block_order(scenario, symptom):
        return Diagnosis(kinds.BLOCK_ORDER, is_warning=True, trait=kinds.BLOCK_ORDER)
    if isinstance(symptom.cause, CorePrecision):
        return Diagnosis("accuracy")
    if symptom.kind in (kinds.MASKED, kinds.IGNORED):
        return Diagnosis("infinity" if symptom.kind == kinds.MASKED else "ignored-input")
    is_of_values = symptom.kind in (*kinds.OF_VALUES, kinds.NO_NUMBER)
    if is_of_values and (blamed := _blame_values(subject, observe, scenario, symptom)):
        is_assumed = not options.strict or symptom.kind == kinds.NO_NUMBER
        if blamed.value_class == "subnormals":
            is_assumed &= not _has_everyday_subnormals(scenario)
        return blamed._replace(is_warning=blamed.is_warning or is_assumed)
    if symptom.kind == kinds.NO_NUMBER:
        return Diagnosis(str(symptom.cause), is_warning=True)
    is_slight = symptom.kind == kinds.WRONG_VALUE and symptom.cause and scenario.values != SPARSE
    if scenario.schedule != IN_ORDER:  # a fault keeps its kind, and so does a sum's rounding
        kind = symptom.kind if symptom.fault else "accuracy" if is_slight else kinds.ORDER
        return Diagnosis(kind, trait=kinds.ORDER)
    if trait := trait_of(options, scenario):
        return Diagnosis(trait, not options.strict and trait in ("misaligned", EMPTY), trait=trait)
    if symptom.kind == kinds.NOT_FINITE:
        return Diagnosis("overflow")
    if is_slight:
        return Diagnosis("accuracy")
    # Many launchers of rows never meet a batch of none.
    has_no_rows = options.space.rarely_empty and scenario.is_empty(options)
    return Diagnosis(symptom.kind, is_warning=has_no_rows and symptom.kind == "launch")


def _has_everyday_subnormals(scenario: Scenario) -> bool:
    """Those of e4m3 are as large as 0.01."""
    return any(x.dtype == E4M3 and CLASSES["subnormals"](x).any() for x in scenario.inputs)


def _blame_values(
    subject: Subject, observe: Observe, scenario: Scenario, symptom: Symptom
) -> Diagnosis | None:
    if symptom.kind == kinds.ZERO_SIGN:
        return Diagnosis("signed-zero", value_class="signed_zero")
    inputs, reference = scenario.inputs, subject.reference
    if not reference.is_elementwise and "extremes" not in subject.options.waived:
        # Everyday sums of squares overflow near 1e20, and few people mind.
        is_finite = all(np.isfinite(widen(x)).all() for x in inputs)
        results = reference.rounded(reference.exact(inputs))
        overflows = is_finite and any(np.isinf(widen(result)).any() for result in results)
        if scenario.values.is_extreme and any(map(has_extreme_floats, inputs)):
            return Diagnosis("extremes", is_warning=True, value_class="extremes")
        if overflows and symptom.kind == kinds.NOT_FINITE and subject.options.strict:
            return Diagnosis("extremes", is_warning=True, value_class="extremes")
    for name, holds in CLASSES.items():
        if name not in subject.options.waived and any(holds(x).any() for x in inputs):
            without = replace(subject.options, waived=subject.options.waived | {name})
            if symptom.key not in (seen.key for seen in observe(admit(without, scenario))):
                return Diagnosis(name.replace("_", "-"), value_class=name)
    return None


def explain(subject: Subject, scenario: Scenario, symptom: Symptom, kind: str) -> str:
    options, (problem, remedy) = subject.options, ADVICE.get(kind, ("", ""))
    if kind == "uninitialised" and symptom.fault and symptom.fault._tensor in subject.output_names:
        remedy = "If the kernel accumulates into its output, give output_init."
    if kind == "launch" and scenario.is_empty(options):
        remedy = "Return before launching when there is nothing to do."
    if options.sized:
        remedy = _PAST_A_CAP if scenario.values == SPARSE else _WITH_A_SIGNATURE.get(kind, remedy)
    if options.sized and kind == "wrong-value" and _has_ties_to_break(subject, scenario):
        declaration = options.spell_where(f"distinct({options.names[options.float_tensors[0]]})")
        remedy = f"If it may break a tie otherwise than the reference does, give {declaration}."
    if kind == "overflow" and subject.hardware.sums_in_float16:
        remedy = f"{CorePrecision(FLOAT16).claim}, which overflows past 65,504. {remedy}"
    if isinstance(symptom.cause, CorePrecision):
        remedy = symptom.cause.advice(options)
    if symptom.kind == kinds.MASKED:
        problem = "A row that is partly masked with -inf is handled wrongly."
    inputs = [
        f"  {name}: {x.dtype}{f' {x.shape}' * (i in options.tensors)} = "
        + show_value(x.reshape(-1) if x.size <= 6 else x).strip("[]" * (i in options.scalars))
        for i, (name, x) in enumerate(zip(options.names, scenario.inputs, strict=True))
        if name not in scenario.point
    ]
    notes = [describe(scenario.point)] * bool(scenario.point)
    if scenario.layout != "contiguous":
        chosen = scenario.laid_out
        who = (
            "every tensor" if chosen is None else [*options.names, *subject.placed_outputs][chosen]
        )
        notes.append(f"with {who} {_LAYOUT_WORDS.get(scenario.layout, scenario.layout)}")
    if scenario.in_place is not None:
        notes.append(f"with {options.names[scenario.in_place]} as the output")
    if scenario.schedule != IN_ORDER:
        notes.append(f"with {describe_schedule(scenario.schedule)}")
    if scenario.repeats:
        notes.append("run twice")
    if symptom.kind in kinds.OF_VALUES and scenario.values != ORDINARY:
        notes.append(f"first seen with {scenario.values.words}")
    heading = ", ".join(["The smallest case", *notes]) + ":"
    return "\n".join(filter(None, [problem, symptom.details, heading, *inputs, remedy]))


def _has_ties_to_break(subject: Subject, scenario: Scenario) -> bool:
    """As an argmax or a sort has."""
    gives_indices = any(dtype.kind in "iu" for dtype in subject.reference.dtypes)
    if not (gives_indices and subject.options.float_tensors) or subject.reference.is_elementwise:
        return False
    x = widen(scenario.inputs[subject.options.float_tensors[0]])
    return scenario.values != ORDINARY and np.unique(x).size < x.size


def explain_probe(probe: Probe, symptom: Symptom, kind: str) -> str:
    problem, remedy = ADVICE.get(kind, ("", ""))
    if probe.is_warning or probe.point is None or kind == "index-overflow":
        problem, remedy = ADVICE["index-overflow"]
        if symptom.kind in ("launch", "exception"):
            remedy = "Split the launch, or declare max_elements (--max-elements)."
    case = (
        f"The case is {describe(probe.point)}."
        if probe.point
        else f"Each input has the shape {probe.shape}."
    )
    return "\n".join(
        filter(None, [problem, symptom.details, case, _PAST_A_CAP if probe.is_whole else remedy])
    )
