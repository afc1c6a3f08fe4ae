"""Runs one case, in each of the ways that it calls for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gpuops.core.reference import Expectation, expectations
from gpuops.devices.protocol import Device
from gpuops.errors import KernelFault, ValidationError
from gpuops.numerics.dtypes import Array
from gpuops.numerics.tolerance import Tolerance
from gpuops.validation.case import Case
from gpuops.validation.cases import swapped
from gpuops.validation.compare import compare
from gpuops.validation.evidence import Evidence, passes_zeros
from gpuops.validation.gradients import run_gradient_case
from gpuops.validation.trial import Trial

_SAME_VALUES = Tolerance(reason="the operator is declared commutative")
_SAME_BITS = Tolerance(bitwise=True, reason="the operator is declared deterministic")


def run_case(case: Case, device: Device, seed: int) -> Evidence:
    """Sanitized, on the CPU device. Raises ValidationError or KernelFault."""
    run = run_gradient_case if case.gradient_of else _run_on
    return sum((run(case, hosts, device, seed) for hosts in case.draws(seed)), Evidence())


def _run_on(case: Case, hosts: Mapping[str, Array], device: Device, seed: int) -> Evidence:
    operator, evidence = case.operator, list[Evidence]()

    def run(case: Case, hosts: Mapping[str, Array]) -> Trial:
        trial = set_up(case, hosts, device, seed)
        trial.run()
        evidence.append(trial.judge(operator.inputs_at))
        return trial

    trial = run(case, hosts)
    results = trial.results
    if case.is_swappable:
        with _stage("with {} and {} swapped".format(*hosts)):
            other = run(swapped(case), dict(zip(hosts, [*hosts.values()][::-1], strict=True)))
            if operator.commutative and operator.deterministic:
                _require_same(case, other.results, results, _SAME_VALUES, hosts)
    if reused := case.followed_by:
        with _stage("on a second run of the plan"):
            trial.reset()
            trial.run()
            trial.judge(operator.inputs_at)
            if operator.deterministic:
                _require_same(case, trial.results, results, _SAME_BITS, hosts)
        with _stage(f"when reused on the shapes {', '.join(map(str, reused.shapes))}"):
            run(reused, reused.draw(seed))
    is_loose = case.data.is_ordinary and any(map(passes_zeros, trial.expected.values()))
    return sum(evidence, Evidence(zeros_would_pass=is_loose))


def set_up(case: Case, hosts: Mapping[str, Array], device: Device, seed: int) -> Trial:
    expected = expectations(case.operator, case.op.attrs, list(hosts.values()))
    named = dict(zip(_output_names(len(expected)), expected, strict=True))
    return Trial(case, hosts, named, device, seed)


@contextmanager
def _stage(words: str) -> Iterator[None]:
    try:
        yield
    except (ValidationError, KernelFault) as error:
        error.args = (f"The first run was right, but {words}:\n{error}",)
        raise


def _require_same(
    case: Case,
    results: Sequence[Array],
    earlier: Sequence[Array],
    tolerance: Tolerance,
    hosts: Mapping[str, Array],
) -> None:
    for name, result, first in zip(_output_names(len(results)), results, earlier, strict=True):
        comparison = compare(result, Expectation(first, tolerance))
        if not comparison.ok:
            details = comparison.explain(name, hosts, case.operator.inputs_at)
            raise ValidationError(f"the result differs from the first run's. {details}")


def _output_names(count: int) -> list[str]:
    return [f"out{position}" for position in range(count)] if count > 1 else ["out"]
