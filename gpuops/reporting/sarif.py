"""A run's findings as SARIF 2.1.0, which GitHub shows on a pull request."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpuops import __version__
from gpuops.harness.places import Place
from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.grouping import grouped_findings
from gpuops.reporting.phrases import case_name, counted, printable
from gpuops.reporting.results import Run
from gpuops.reporting.rules import rule_of

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_MAX_NOTIFICATIONS = 100  # GitHub limits the size of a log

Json = dict[str, Any]


def sarif_log(run: Run) -> bytes:
    groups = [group for group in grouped_findings(run) if _is_in_a_file(group.finding)]
    kinds = sorted({group.finding.kind for group in groups})
    seen = Counter[str]()
    results = []
    for finding, _, cases in groups:
        seen[identity := _identity(finding)] += 1
        fingerprints = {"gpuopsFinding/v1": f"{identity}:{seen[identity]}"}
        known = {"ruleIndex": kinds.index(finding.kind), "partialFingerprints": fingerprints}
        results.append(_result(finding, cases) | known)
    is_blocked = any(result.verdict == "blocked" for result in run.results)
    driver = {"name": "gpuops", "version": __version__, "rules": list(map(_rule, kinds))}
    invocation = {
        "executionSuccessful": not (run.doubt or is_blocked),
        "toolExecutionNotifications": list(_notifications(run)),
    }
    runs = [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}]
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": runs}
    return json.dumps(log, indent=1).encode() + b"\n"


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


def _result(finding: FindingRecord, cases: int) -> Json:
    own = _own_place(finding)
    others = [place for place in finding.places if place is not own and place.is_file]
    lines = [_text(finding.message.rstrip())]
    # GitHub shows a related location only where the message links to it.
    for number, place in enumerate(others, 1):
        label = _text(f"{Path(place.file).name}:{place.line}", is_a_link=True)
        lines.append(f"[{label}]({number})" + _text(f": {place.note}") * bool(place.note))
    if cases > 1:
        lines.append(f"It shows in {counted(cases - 1, 'more case')}.")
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
    try:
        uri = quote(os.fsencode(place.file))
    except UnicodeError:  # a stored report may name what no file is called
        uri = quote(printable(place.file))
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
        if result.is_unexplained:
            said.append(("error", f"{name}: {result.message}"))
        said += [
            ("note" if finding.accepted else finding.severity, f"{name}: {finding.message}")
            for finding in result.findings
            if not _is_in_a_file(finding)
        ]
    if (rest := len(said) - _MAX_NOTIFICATIONS) > 0:
        said.sort(key=lambda note: note[0] != "error")
        said[_MAX_NOTIFICATIONS:] = [("warning", f"The JSON report has {rest:,} more.")]
    return ({"level": level, "message": {"text": _text(text)}} for level, text in said)


def _text(text: str, is_a_link: bool = False) -> str:
    """In a message, `{0}` is a placeholder and `[text](target)` a link."""
    text = printable(text).replace("{", "{{").replace("}", "}}")
    return re.sub(r"[][\\]", r"\\\g<0>", text) if is_a_link else text.replace("](", "] (")
