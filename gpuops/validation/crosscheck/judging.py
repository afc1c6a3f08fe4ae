"""Decides which differences between the CPU device's output and a GPU's have an explanation."""

from typing import NamedTuple

import numpy as np

from gpuops.harness.compare import compare
from gpuops.harness.formatting import show_index, show_value
from gpuops.numerics.dtypes import Array, bits
from gpuops.validation.crosscheck.runs import CpuRun, is_nan

_PAYLOAD = "NaN payload"


class Judgement(NamedTuple):
    explanations: set[str]
    problems: list[str]
    positions: Array  # flat, of all differences but explained payloads; the unexplained first


def free_nans(run: CpuRun, output: int, values: Array) -> Array:
    """The NaNs whose sign and payload nothing promises. One that is the poison is not computed."""
    tolerance = [*run.expected.values()][output].tolerance
    is_free = not tolerance.bitwise and any(kernel.has_arithmetic for kernel in run.traits)
    poison = run.poisons[output]
    is_written = True if poison is None else bits(values) != poison.reshape(values.shape)
    return np.asarray(is_nan(values) & is_written & is_free)


def judge(run: CpuRun, output: int, theirs: Array) -> Judgement:
    """`theirs` is the GPU's result for the output of that position."""
    ours, theirs = run.results.outputs[output].reshape(-1), theirs.reshape(-1)
    differs = bits(ours) != bits(theirs)
    explanations, problems, unexplained = set(), [], []
    payloads = differs & free_nans(run, output, ours) & free_nans(run, output, theirs)
    if payloads.any():
        explanations.add(_PAYLOAD)
        differs &= ~payloads
    dependent = run.dependent(output, differs)

    if (firm := np.flatnonzero(differs & ~dependent)).size:
        heading = (
            f"{firm.size:,} of {ours.size:,} elements differ, and depend on no approximate "
            "instruction or fusion. The first is"
        )
        problems.append(_describe(run, output, theirs, int(firm[0]), heading))
        unexplained += [firm]
    if dependent.any():
        explanations |= run.inexact
        expectation = [*run.expected.values()][output]
        for device, values in (("GPU", theirs), ("CPU device", ours)):
            judged = expectation.values.flatten()
            judged[dependent] = values[dependent]
            shaped = judged.reshape(expectation.values.shape)
            comparison = compare(shaped, expectation, run.poisons[output])
            if comparison.worst and not comparison.ok:
                heading = (
                    f"{comparison.wrong:,} of {ours.size:,} elements differ by more than "
                    f"{', '.join(sorted(run.inexact))} can explain: the {device} is outside "
                    "the tolerance. The worst is"
                )
                problems.append(_describe(run, output, theirs, comparison.worst.position, heading))
                unexplained += [np.array([comparison.worst.position])]
    ordered = np.concatenate([*unexplained, np.flatnonzero(dependent)])
    firsts = np.sort(np.unique(ordered, return_index=True)[1])
    return Judgement(explanations, problems, ordered[firsts])


def _describe(run: CpuRun, output: int, theirs: Array, position: int, heading: str) -> str:
    name, expectation = [*run.expected.items()][output]
    ours = run.results.outputs[output]
    index = tuple(map(int, np.unravel_index(position, ours.shape)))
    inputs_at = None if run.case.gradient_of else run.case.operator.inputs_at
    sources = compare(ours, expectation).sources(index, run.inputs, inputs_at)
    rows = [(source + show_index(at), run.inputs[source][at]) for source, at in sources.items()]
    rows += [("CPU device", ours[index]), ("GPU", theirs[position])]
    rows += [("reference", expectation.values[index])]
    width = max(len(label) for label, _ in rows)
    lines = (f"  {label:{width}}  {show_value(value)}" for label, value in rows)
    return "\n".join([f"{heading} {name}{show_index(index)}:", *lines])
