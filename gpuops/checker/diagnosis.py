"""Names the cause of a symptom, from what its smallest scenario still needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuops.checker import judging
from gpuops.checker.findings import ADVICE
from gpuops.checker.options import OFFSETS
from gpuops.checker.scenario import Observe, Scenario, Symptom, admit
from gpuops.checker.subject import Subject
from gpuops.checker.value_classes import CLASSES, has_extreme_floats
from gpuops.checker.values import ORDINARY
from gpuops.core.spec import Shape
from gpuops.harness.formatting import show_value
from gpuops.numerics.dtypes import widen

OF_VALUES = (judging.WRONG_VALUE, judging.NOT_FINITE, judging.ZERO_SIGN)
_LAYOUT_WORDS = {"offset": "one element off alignment", "offset8": "8 bytes off alignment"}


class Diagnosis(NamedTuple):
    kind: str
    is_warning: bool = False
    value_class: str | None = None  # what the inputs must hold for it to show
    trait: str | None = None  # what the scenario must have


def trait_of(scenario: Scenario) -> str | None:
    if scenario.in_place is not None:
        return "in-place"
    if scenario.layout == "contiguous":
        return None
    return "misaligned" if scenario.layout in OFFSETS else "strides"


def diagnose(subject: Subject, observe: Observe, scenario: Scenario, symptom: Symptom) -> Diagnosis:
    if symptom.kind in (judging.UNDERFLOW, judging.CANCELLATION):
        return Diagnosis(symptom.kind, is_warning=True)
    if symptom.kind in OF_VALUES and (blamed := _blame_values(subject, observe, scenario, symptom)):
        return blamed
    if trait := trait_of(scenario):
        return Diagnosis(trait, trait=trait)
    if symptom.kind == judging.NOT_FINITE:
        return Diagnosis("overflow")
    if symptom.kind == judging.WRONG_VALUE and symptom.cause:
        return Diagnosis("accuracy")
    # Many launchers of rows never meet a batch of none.
    has_no_rows = subject.options.space.rarely_empty and not scenario.inputs[0].size
    return Diagnosis(symptom.kind, is_warning=has_no_rows and symptom.kind == "launch")


def _blame_values(
    subject: Subject, observe: Observe, scenario: Scenario, symptom: Symptom
) -> Diagnosis | None:
    if symptom.kind == judging.ZERO_SIGN:
        return Diagnosis("signed-zero", value_class="signed_zero")
    inputs, reference = scenario.inputs, subject.reference
    if not reference.is_elementwise and "extremes" not in subject.options.waived:
        # Everyday sums of squares overflow near 1e20, and few people mind.
        is_finite = all(np.isfinite(widen(x)).all() for x in inputs)
        results = reference.rounded(reference.exact(inputs))
        overflows = is_finite and any(np.isinf(widen(result)).any() for result in results)
        if scenario.values.is_extreme and any(map(has_extreme_floats, inputs)):
            return Diagnosis("extremes", is_warning=True, value_class="extremes")
        if overflows and symptom.kind == judging.NOT_FINITE:
            return Diagnosis("extremes", is_warning=True, value_class="extremes")
    for name, holds in CLASSES.items():
        if name not in subject.options.waived and any(holds(x).any() for x in inputs):
            without = replace(subject.options, waived=subject.options.waived | {name})
            if symptom.key not in (seen.key for seen in observe(admit(without, scenario))):
                return Diagnosis(name.replace("_", "-"), value_class=name)
    return None


def explain(subject: Subject, scenario: Scenario, symptom: Symptom, kind: str) -> str:
    problem, remedy = ADVICE.get(kind, ("", ""))
    if kind == "uninitialised" and symptom.fault and symptom.fault._tensor in subject.output_names:
        remedy = "If the kernel accumulates into its output, give output_init."
    if kind == "launch" and not all(x.size for x in scenario.inputs):
        remedy = "Return before launching when there is nothing to do."
    names = subject.options.names
    inputs = [
        f"  {name}: {x.dtype} {x.shape} = {show_value(x.reshape(-1))}"
        for name, x in zip(names, scenario.inputs, strict=True)
    ]
    notes = []
    if scenario.layout != "contiguous":
        chosen = scenario.laid_out
        outputs = subject.output_names[len(subject.options.updates) :]
        who = "every tensor" if chosen is None else [*names, *outputs][chosen]
        notes.append(f"with {who} {_LAYOUT_WORDS.get(scenario.layout, scenario.layout)}")
    if scenario.in_place is not None:
        notes.append(f"with {names[scenario.in_place]} as the output")
    if scenario.repeats:
        notes.append("run twice")
    if symptom.kind in OF_VALUES and scenario.values != ORDINARY:
        notes.append(f"first seen with {scenario.values.words}")
    heading = ", ".join(["The smallest case", *notes]) + ":"
    return "\n".join(filter(None, [problem, symptom.details, heading, *inputs, remedy]))


def explain_probe(shape: Shape, symptom: Symptom) -> str:
    problem, remedy = ADVICE["index-overflow"]
    if symptom.kind in ("launch", "exception"):
        remedy = "Split the launch, or declare max_elements."
    return "\n".join([problem, symptom.details, f"Each input has the shape {shape}.", remedy])
