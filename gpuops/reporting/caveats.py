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

    def where_all(is_vacuous: Callable[[CaseResult], bool]) -> Iterator[str]:
        dtypes = defaultdict(list)
        for (name, dtype), cases in passed.items():
            if all(map(is_vacuous, cases)):
                dtypes[name].append(dtype)
        return (f"{name} in {', '.join(sorted(each))}" for name, each in sorted(dtypes.items()))

    return [
        *dict.fromkeys(text for result in results for text in result.warnings),
        *(
            f"nothing was compared for {each}: in each case an output is empty, all NaN or exempt"
            for each in where_all(lambda result: result.has_compared is False)
        ),
        *(
            f"nothing was compared for {each} that a kernel made: no case launched one"
            for each in where_all(lambda result: result.launches == 0)
        ),
    ]
