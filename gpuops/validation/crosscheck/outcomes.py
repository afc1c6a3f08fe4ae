"""Compares cases on the CPU device with a GPU, or with a record of one."""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from gpuops.devices.protocol import Device
from gpuops.errors import GpuopsError, KernelFault
from gpuops.validation.case import Case
from gpuops.validation.crosscheck.judging import Judgement, judge
from gpuops.validation.crosscheck.record import Entry, digest_of, record_output, restore_outputs
from gpuops.validation.crosscheck.runs import CpuRun, cpu_like

CHANGED = "the PTX, the launch or the inputs have changed"


class Outcome(NamedTuple):
    id: str
    kind: Literal["identical", "explained", "unexplained", "stale", "blocked"]
    message: str = ""
    explanations: frozenset[str] = frozenset()
    entry: Entry | None = None  # if it belongs in a record


def compare_with_gpu(cases: Iterable[Case], gpu: Device, seed: int) -> Iterator[Outcome | None]:
    """One for each case, which is None if it launches nothing."""
    recorded = set()
    for case in cases:
        try:
            run = CpuRun(case, seed, cpu_like(gpu))  # first, since a fault on the GPU ends CUDA
        except Exception as error:  # a user's launcher or reference may raise anything
            yield blocked(case.id, "the CPU device", error)
            continue
        if not run.results.kernels:
            yield None
            continue
        outcome = _on_gpu(run, gpu)
        # Other shapes and layouts of the same code and data would add only size to a record.
        likeness = tuple(kernel.digest for kernel in run.traits), case.data.label, repr(case.attrs)
        is_new = likeness not in recorded or outcome.kind == "unexplained"
        recorded.add(likeness)
        yield outcome if is_new else outcome._replace(entry=None)


def _on_gpu(run: CpuRun, gpu: Device) -> Outcome:
    case = run.case
    try:
        theirs = run.again_on(gpu)
    except KernelFault as error:
        return Outcome(case.id, "unexplained", f"only the GPU faults: {error}")
    except Exception as error:
        return blocked(case.id, "the GPU", error)
    judgements = [judge(run, i, values) for i, values in enumerate(theirs.outputs)]
    ours = run.results
    problems = [f"only on the GPU, {line}" for line in theirs.damage if line not in ours.damage]
    problems += [f"only on the CPU, {line}" for line in ours.damage if line not in theirs.damage]
    if theirs.launches != ours.launches and any(judged.problems for judged in judgements):
        problems.append("the launcher chose other kernels or another grid on the GPU")
    outputs = [
        record_output(run, i, values, judgements[i].positions)
        for i, values in enumerate(theirs.outputs)
    ]
    return _outcome(case, judgements, problems)._replace(entry=Entry(case.id, run.key, outputs))


def compare_with_entry(case: Case, entry: Entry, seed: int, cpu: str = "cpu") -> Outcome:
    try:
        run = CpuRun(case, seed, cpu)
    except Exception as error:
        return blocked(case.id, "the CPU device", error)
    if run.key != entry.key:
        return Outcome(case.id, "stale", CHANGED)
    restored = restore_outputs(run, entry)
    problems = [
        f"{name} has changed on the CPU device, in elements where it agreed with the GPU"
        for i, (name, output) in enumerate(zip(run.expected, entry.outputs, strict=True))
        # With only a sample of its differences, the GPU's output cannot be rebuilt.
        if output.differing == len(output.samples)
        and output.digest != digest_of(run, i, restored[i])
    ]
    return _outcome(case, [judge(run, i, values) for i, values in enumerate(restored)], problems)


def _outcome(case: Case, judgements: Sequence[Judgement], problems: list[str]) -> Outcome:
    if problems := [text for judgement in judgements for text in judgement.problems] + problems:
        return Outcome(case.id, "unexplained", "\n".join(problems))
    explanations = frozenset(text for judgement in judgements for text in judgement.explanations)
    return Outcome(case.id, "explained" if explanations else "identical", "", explanations)


def blocked(id: str, device: str, error: Exception) -> Outcome:
    text = str(error) if isinstance(error, GpuopsError) else traceback.format_exc().rstrip()
    return Outcome(id, "blocked", f"on {device}: {text}")
