"""Runs one case, in each of the ways that it calls for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from gpuops.devices.protocol import Device
from gpuops.errors import KernelFault, ValidationError
from gpuops.harness.compare import compare
from gpuops.harness.run import RunResult, output_names
from gpuops.harness.vacuity import passes_zeros
from gpuops.numerics.dtypes import Array
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.reference import expectations
from gpuops.validation.case import Case
from gpuops.validation.case_run import CaseRun, Evidence
from gpuops.validation.cases import swapped
from gpuops.validation.gradients import run_gradient_case

_SAME_VALUES = Tolerance(reason="the operator is declared commutative")
_SAME_BITS = Tolerance(bitwise=True, reason="the operator is declared deterministic")

MakeRun = Callable[[Case, Mapping[str, Array], Mapping[str, Expectation], Device, int], CaseRun]


def run_case(case: Case, device: Device, seed: int, make: MakeRun = CaseRun) -> Evidence:
    """Sanitized, on the CPU device. Raises ValidationError or KernelFault."""
    run = run_gradient_case if case.gradient_of else partial(_run_on, make=make)
    return sum((run(case, hosts, device, seed) for hosts in case.draws(seed)), Evidence())


def _run_on(
    case: Case, hosts: Mapping[str, Array], device: Device, seed: int, make: MakeRun
) -> Evidence:
    operator, evidence = case.operator, list[Evidence]()

    def judged(run: CaseRun) -> RunResult:
        result = run.execute()
        evidence.append(run.judge(result, operator.inputs_at))
        return result

    first = judged(run := set_up(case, hosts, device, seed, make))
    if case.is_swappable:
        with _stage("with {} and {} swapped".format(*hosts)):
            exchanged = dict(zip(hosts, [*hosts.values()][::-1], strict=True))
            other = judged(set_up(swapped(case), exchanged, device, seed, make))
            if operator.commutative and operator.deterministic:
                _require_same(case, other, first, _SAME_VALUES, hosts)
    if reused := case.followed_by:
        with _stage("on a second run of the plan"):
            run.restore_outputs()
            run.judge(second := run.execute(), operator.inputs_at)
            if operator.deterministic:
                _require_same(case, second, first, _SAME_BITS, hosts)
        with _stage(f"when reused on the shapes {', '.join(map(str, reused.shapes))}"):
            judged(set_up(reused, reused.draw(seed), device, seed, make))
    is_loose = case.data.is_ordinary and any(map(passes_zeros, run.expected.values()))
    return sum(evidence, Evidence(zeros_would_pass=is_loose))


def set_up(
    case: Case, hosts: Mapping[str, Array], device: Device, seed: int, make: MakeRun = CaseRun
) -> CaseRun:
    expected = expectations(case.operator, case.op.attrs, list(hosts.values()), device.capability)
    named = dict(zip(output_names(len(expected)), expected, strict=True))
    return make(case, hosts, named, device, seed)


@contextmanager
def _stage(words: str) -> Iterator[None]:
    try:
        yield
    except (ValidationError, KernelFault) as error:
        error.args = (f"The first run was right, but {words}:\n{error}",)
        raise


def _require_same(
    case: Case,
    result: RunResult,
    first: RunResult,
    tolerance: Tolerance,
    hosts: Mapping[str, Array],
) -> None:
    for name, output in result.outputs.items():
        comparison = compare(output.values, Expectation(first.outputs[name].values, tolerance))
        if not comparison.ok:
            details = comparison.explain(name, hosts, case.operator.inputs_at)
            raise ValidationError(f"the result differs from the first run's. {details}")
