"""What a run with `--using` says of the functions that took the kernels' place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuops.reporting.phrases import counted
from gpuops.reporting.results import CaseResult, Run


def describe_implementation(run: Run) -> str:
    """Empty if the operators' own kernels ran."""
    if "using" not in run.selection:
        return ""
    return "{} on {} arrays".format(*run.selection["using"], *run.selection.get("arrays", "?"))


def implementation_notes(run: Run) -> Iterator[str]:
    matched = sorted({result.operator for result in run.results if result.dtype})
    if (implementation := describe_implementation(run)) and matched:
        yield f"{implementation} matched {counted(len(matched), 'operator')}: {', '.join(matched)}"


def unsanitized(results: Sequence[CaseResult]) -> Iterator[str]:
    """One line, since a whole library may run on the host."""
    launches: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for result in results:
        if result.launches is not None:
            launches[result.operator][result.dtype] += result.launches
    cells = []
    for operator, by_dtype in sorted(launches.items()):
        if idle := [dtype for dtype, count in by_dtype.items() if not count]:
            cells.append(operator + f" ({', '.join(idle)})" * (len(idle) < len(by_dtype)))
    if cells:
        yield (
            f"no kernel ran on the CPU device for {', '.join(cells)}, so nothing was sanitized "
            "there: only what the host computed was compared"
        )


def was_sanitized(run: Run) -> bool:
    """With `--using`, that takes a launch, or the fault of one."""
    has_launched = any(result.launches or result.cause == "fault" for result in run.results)
    return run.is_sanitized and (has_launched or "using" not in run.selection)
