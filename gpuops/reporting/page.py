"""A run as one HTML page that needs no other file and no network."""

import base64
import hashlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpuops.numerics.dtypes import TENSOR_DTYPES
from gpuops.reporting.finding_views import listings, map_drawing
from gpuops.reporting.grouping import grouped_findings
from gpuops.reporting.phrases import (
    case_name,
    circumstances,
    counted,
    measurement,
    printable,
    row_name,
)
from gpuops.reporting.results import CaseResult, Run

_FAILURES_SHOWN = 8  # in full at the top; the list of cases holds them all
_FINDINGS_SHOWN, _FINDINGS_OPENED = 200, 5
_STEPS = 4  # shades between no error and the whole tolerance
_DTYPE_ORDER = {dtype.name: position for position, dtype in enumerate(TENSOR_DTYPES)}
# In the order that cases are listed. The mark says what the colour says.
_VERDICTS = {
    "failed": ("failed", "✕"),
    "blocked": ("could not run", "!"),
    "xfailed": ("failed as expected", "xf"),
    "skipped": ("skipped", "skip"),
    "passed": ("passed", "✓"),
}


class GridCell(NamedTuple):
    shade: str
    label: str
    summary: str


def html_page(run: Run) -> bytes:
    import jinja2  # only a run that wants a page pays for the import

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gpuops.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = templates.get_template("page.js.jinja").render()

    groups: dict[str, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for result in run.results:
        groups[row_name(result)][result.dtype].append(result)
    cells = [cell for row in groups.values() for cell in row.values()]
    dtypes = {result.dtype for result in run.results} - {""}
    findings = grouped_findings(run)
    page = templates.get_template("page.html.jinja").render(
        run=run,
        headline=_headline(run),
        facts=circumstances(run),
        verdicts=_VERDICTS,
        counts=Counter(result.verdict for result in run.results),
        findings=findings[:_FINDINGS_SHOWN],
        finding_count=len(findings),
        opened=_FINDINGS_OPENED,
        listings=listings,
        map_drawing=map_drawing,
        failures=[(case_name(result, run), result) for result in _varied_failures(cells)],
        bad=sum(result.is_unexplained for result in run.results),
        dtypes=sorted(dtypes, key=lambda dtype: (_DTYPE_ORDER.get(dtype, math.inf), dtype)),
        grid={
            name: {dtype: _cell(results) for dtype, results in groups[name].items()}
            for name in sorted(groups)
            if any(groups[name].keys())
        },
        cases=_packed(run),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page).encode()


def _headline(run: Run) -> str:
    if run.verdict == "blocked":
        word = "Incomplete" if run.doubt else "Could not run"
    else:
        word = run.verdict.capitalize() + (", and incomplete" if run.doubt else "")
    return word + (" (shard {} of {})".format(*run.shard) if run.shard else "")


def _varied_failures(cells: Sequence[Sequence[CaseResult]]) -> list[CaseResult]:
    """Takes from each operator and dtype in turn, so that one fault cannot crowd out the rest."""
    queues = filter(None, ([result for result in cell if result.is_unexplained] for cell in cells))
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*queues)))
    return list(itertools.islice(in_turn, _FAILURES_SHOWN))


def _cell(results: Sequence[CaseResult]) -> GridCell:
    counts: Counter[str] = Counter(result.verdict for result in results)
    found = [verdict for verdict in _VERDICTS if counts[verdict]]
    summary = counted(len(results), "case") + ": "
    summary += ", ".join(f"{counts[verdict]:,} {_VERDICTS[verdict][0]}" for verdict in found)
    if found[0] != "passed":
        return GridCell(found[0], f"{_VERDICTS[found[0]][1]} {counts[found[0]]}", summary)
    worst = max(results, key=_share)
    if (share := _share(worst)) < 0:
        return GridCell("step0", _VERDICTS["passed"][1], summary)
    label = ">100" if share > 1 else "<1" if 0 < share < 0.01 else f"{100 * share:.0f}"
    shade = f"step{math.ceil(min(share, 1) * _STEPS)}"
    return GridCell(shade, label, f"{summary}. Worst: {measurement(worst)}")


def _share(result: CaseResult) -> float:
    """JSON has no infinity, and NaN has no order."""
    share = result.share_of_tolerance
    return float(f"{max(share, -1):.4g}") if share < 1e9 else 1e9


def _packed(run: Run) -> dict[str, Any]:
    """The cases for the script, worst first. Each text is stored once, and named by its number."""
    order = list(_VERDICTS)
    numbers: dict[str, int] = {}
    rows = []
    ranked = sorted(run.results, key=lambda result: (order.index(result.verdict), -_share(result)))
    for result in ranked:
        texts = [result.verdict, row_name(result), result.dtype, measurement(result)]
        if result.message or result.reason or result.rerun:
            texts += [f"{result.reason}\n{result.message}".strip(), result.rerun]
        shared = (numbers.setdefault(text, len(numbers)) for text in texts)
        rows.append([printable(case_name(result, run)), _share(result), *shared])
    return {"rows": rows, "texts": list(map(printable, numbers)), "verdicts": _VERDICTS}
