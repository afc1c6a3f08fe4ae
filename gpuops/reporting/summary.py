"""The notes and warnings that end a run, under pytest as under `gpuops validate`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence

from gpuops.reporting.phrases import VERDICT_WORDS, counted, printable, row_name
from gpuops.reporting.results import GATE, CaseResult, Run
from gpuops.reporting.using import implementation_notes, unsanitized


def describe_devices(run: Run) -> str:
    return ", ".join(f"{name} ({description})" for name, description in run.devices.items())


def summary_lines(run: Run) -> list[str]:
    """All that a count of passes would hide."""
    return list(map(printable, _lines(run)))


def _lines(run: Run) -> Iterator[str]:
    reasons = Counter((result.verdict, result.reason) for result in run.results)
    for (verdict, reason), count in sorted(reasons.items()):
        if verdict in ("skipped", "xfailed"):
            yield f"{counted(count, 'test')} {VERDICT_WORDS[verdict]}: {reason}"
    for result in run.results:
        if result.id == GATE and result.verdict == "passed":
            yield from (f"note: {line}" for line in result.message.splitlines())
    yield from (f"note: {note}" for note in implementation_notes(run))
    yield from (f"warning: {warning}" for warning in run.warnings)
    if run.doubt:
        yield f"not green: {run.doubt}"


def caveats(results: Sequence[CaseResult], selection: Container[str] = ()) -> list[str]:
    """Warnings of passes that prove little."""
    passed: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for result in results:
        if result.verdict == "passed":
            passed[row_name(result), result.dtype].append(result)

    def where_none(evidence: Callable[[CaseResult], int | None]) -> Iterator[str]:
        dtypes = defaultdict(list)
        for (name, dtype), cases in passed.items():
            if set(map(evidence, cases)) - {None} == {0}:
                dtypes[name].append(dtype)
        return (f"{name} in {', '.join(sorted(names))}" for name, names in sorted(dtypes.items()))

    unlaunched = (
        f"no kernel was launched for {cell}: only what the host computed was compared"
        for cell in where_none(lambda result: result.launches)
    )
    return [
        *dict.fromkeys(text for result in results for text in result.warnings),
        *(
            f"nothing was compared for {cell}: in each case an output is empty, all NaN or exempt"
            for cell in where_none(lambda result: result.has_compared)
        ),
        *(unsanitized(results) if "using" in selection else unlaunched),
    ]
