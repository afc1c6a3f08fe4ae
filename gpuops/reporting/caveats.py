"""Warnings that follow from a run's results, so that they hold for shards and for their merge."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from gpuops.reporting.phrases import row_name
from gpuops.reporting.results import CaseResult


def caveats(results: Sequence[CaseResult]) -> list[str]:
    passed: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for result in results:
        if result.verdict == "passed":
            passed[row_name(result), result.dtype].append(result)

    def where_none(evidence: Callable[[CaseResult], int | None]) -> Iterator[str]:
        dtypes = defaultdict(list)
        for (name, dtype), cases in passed.items():
            if set(map(evidence, cases)) - {None} == {0}:
                dtypes[name].append(dtype)
        return (f"{name} in {', '.join(sorted(each))}" for name, each in sorted(dtypes.items()))

    return [
        *dict.fromkeys(text for result in results for text in result.warnings),
        *(
            f"nothing was compared for {each}: in each case an output is empty, all NaN or exempt"
            for each in where_none(lambda result: result.has_compared)
        ),
        *(
            f"no kernel was launched for {each}: only what the host computed was compared"
            for each in where_none(lambda result: result.launches)
        ),
    ]
