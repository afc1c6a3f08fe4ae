"""A run's findings as SARIF 2.1.0, which GitHub shows on a pull request."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpuops import __version__
from gpuops.harness.places import Place
from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.phrases import case_name, counted, printable
from gpuops.reporting.results import Run
from gpuops.reporting.rules import rule_of

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)

Json = dict[str, Any]


def sarif_log(run: Run) -> bytes:
    groups = _alike(run)
    kinds = sorted({findings[0].kind for findings in groups})
    seen = Counter[str]()
    results = []
    for findings in groups:
        seen[identity := _identity(findings[0])] += 1
        fingerprints = {"gpuopsFinding/v1": f"{identity}:{seen[identity]}"}
        known = {"ruleIndex": kinds.index(findings[0].kind), "partialFingerprints": fingerprints}
        results.append(_result(findings) | known)
    is_blocked = any(result.verdict == "blocked" for result in run.results)
    driver = {"name": "gpuops", "version": __version__, "rules": list(map(_rule, kinds))}
    invocation = {
        "executionSuccessful": not (run.doubt or is_blocked),
        "toolExecutionNotifications": list(_notifications(run)),
    }
    runs = [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}]
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": runs}
    return json.dumps(log, indent=1).encode() + b"\n"


def _alike(run: Run) -> list[list[FindingRecord]]:
    """Many cases may show one bug, and a line should get one annotation for it."""
    groups = defaultdict(list)
    for finding in filter(_is_in_a_file, (f for result in run.results for f in result.findings)):
        lines = frozenset((place.file, place.line) for place in finding.places)
        what = finding.file, finding.line, finding.kind, finding.kernel
        groups[*what, finding.severity, finding.accepted, lines].append(finding)
    return sorted(groups.values(), key=lambda alike: (alike[0].file, alike[0].line))


def _is_in_a_file(finding: FindingRecord) -> bool:
    """GitHub refuses a whole log for one result with no location."""
    return bool(finding.file) and finding.line > 0 and _own_place(finding).is_file


def _own_place(finding: FindingRecord) -> Place:
    own = (p for p in finding.places if (p.file, p.line) == (finding.file, finding.line))
    return next(own, None) or Place(finding.file, finding.line)


def _identity(finding: FindingRecord) -> str:
    """It lasts while lines move, and whatever the seed, the threads or the sizes."""
    code = sorted({"".join(place.code.split()) for place in finding.places})
    text = json.dumps([finding.kind, finding.kernel, finding.file, code])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _result(alike: Sequence[FindingRecord]) -> Json:
    finding, own = alike[0], _own_place(alike[0])
    others = [place for place in finding.places if place is not own and place.is_file]
    lines = [_text(finding.message.rstrip())]
    # GitHub shows a related location only where the message links to it.
    for number, place in enumerate(others, 1):
        label = _text(f"{Path(place.file).name}:{place.line}", is_a_link=True)
        lines.append(f"[{label}]({number})" + _text(f": {place.note}") * bool(place.note))
    if len(alike) > 1:
        lines.append(f"It shows in {counted(len(alike) - 1, 'more case')}.")
    lines += [_text(f"rerun: {finding.rerun}")] * bool(finding.rerun)
    facts = {"kernel": finding.kernel, "case": finding.case, "rerun": finding.rerun}
    reason = {
        "kind": "external",
        "status": "accepted",
        "justification": printable(finding.accepted),
    }
    return {
        "ruleId": printable(finding.kind),
        # GitHub takes no notice of a suppression, and fails a pull request for an error.
        "level": "note" if finding.accepted else finding.severity,
        "message": {"text": "\n".join(lines)},
        "locations": [_location(own)],
        "relatedLocations": [{"id": n} | _location(place) for n, place in enumerate(others, 1)],
        "suppressions": [reason] * bool(finding.accepted),
        "properties": {name: printable(value) for name, value in facts.items()},
    }


def _location(place: Place) -> Json:
    uri = quote(place.file.encode(errors="surrogateescape"))
    artifact = {"uri": uri, "uriBaseId": "%SRCROOT%"}
    if Path(place.file).is_absolute():
        artifact = {"uri": f"file://{uri}"}
    region: Json = {"startLine": place.line}
    if place.code:
        region["snippet"] = {"text": printable(place.excerpt[place.line - place.excerpt_line])}
    location = {"physicalLocation": {"artifactLocation": artifact, "region": region}}
    return location | ({"message": {"text": _text(place.note)}} if place.note else {})


def _rule(kind: str) -> Json:
    title, advice = rule_of(kind)
    return {
        "id": printable(kind),
        "shortDescription": {"text": printable(title)},
        "fullDescription": {"text": printable(f"{title} {advice}".strip())},
        "help": {"text": printable(advice or title)},
        "properties": {"tags": ["correctness"]},
    }


def _notifications(run: Run) -> Iterator[Json]:
    """All that the run has to say, and that has no line."""
    said = [("error", run.doubt)] * bool(run.doubt) + [("warning", text) for text in run.warnings]
    for result in run.results:
        name = case_name(result, run)
        if result.is_bad and not result.findings:
            said.append(("error", f"{name}: {result.message}"))
        said += [
            ("note" if finding.accepted else finding.severity, f"{name}: {finding.message}")
            for finding in result.findings
            if not _is_in_a_file(finding)
        ]
    return ({"level": level, "message": {"text": _text(text)}} for level, text in said)


def _text(text: str, is_a_link: bool = False) -> str:
    """In a message, `[text](target)` is a link."""
    if is_a_link:
        return printable(text).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return printable(text).replace("](", "] (")
