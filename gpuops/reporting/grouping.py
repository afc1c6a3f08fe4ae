"""A run's findings, with those together that are one bug seen in many cases."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import count
from typing import NamedTuple

from gpuops.harness.places import SHADES
from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.results import CaseResult, Run


class FindingGroup(NamedTuple):
    finding: FindingRecord  # the one that shows most
    result: CaseResult  # that holds it
    cases: int


def grouped_findings(run: Run) -> list[FindingGroup]:
    """Errors, then warnings, then those that are accepted; each by file and line."""
    groups: dict[Hashable, list[tuple[FindingRecord, CaseResult]]] = defaultdict(list)
    for result in run.results:
        for finding in result.findings:
            lines = frozenset((place.file, place.line) for place in finding.places)
            where = finding.file, finding.line, finding.kernel or result.operator, lines
            # A result's own findings are distinct, even where they share a line and a kind.
            key = *where, finding.kind, finding.severity, finding.accepted
            taken = (turn for turn in count() if not _ends_in(groups[key, turn], result))
            groups[key, next(taken)].append((finding, result))
    chosen = (FindingGroup(*max(alike, key=_shown), len(alike)) for alike in groups.values())
    return sorted(chosen, key=lambda group: _rank(group.finding))


def _ends_in(alike: list[tuple[FindingRecord, CaseResult]], result: CaseResult) -> bool:
    return bool(alike) and alike[-1][1] is result


def _shown(pair: tuple[FindingRecord, CaseResult]) -> tuple[bool, int]:
    """A map tells most where it has right elements too, and is large along both sides."""
    if not (drawn := pair[0].error_map):
        return False, 0
    is_mixed = set("".join(drawn.cells)) != {SHADES[-1]}
    return is_mixed, min(len(drawn.cells), len(drawn.cells[0]))


def _rank(finding: FindingRecord) -> tuple[bool, bool, str, int, str]:
    is_warning = finding.severity == "warning"
    return bool(finding.accepted), is_warning, finding.file, finding.line, finding.kind
