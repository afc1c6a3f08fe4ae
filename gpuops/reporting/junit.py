"""A run as JUnit XML."""

import math
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.phrases import case_name, circumstances, measurement, printable
from gpuops.reporting.results import CaseResult, Run

_TAGS = {"failed": "failure", "blocked": "error", "skipped": "skipped", "xfailed": "skipped"}


def junit_xml(run: Run) -> bytes:
    # JUnit cannot say that a run is incomplete, so that is a test with an error.
    doubts = [CaseResult("complete", "", "", verdict="blocked", message=run.doubt)]
    results = run.results + doubts * bool(run.doubt)
    tags = Counter(_TAGS.get(result.verdict) for result in results)
    totals = {"tests": len(results), "failures": tags["failure"], "errors": tags["error"]}
    root = Element("testsuites")
    suite = _add(root, "testsuite", skipped=tags["skipped"], time=_seconds(run.seconds), **totals)
    suite.set("name", "gpuops" + (" shard {}/{}".format(*run.shard) if run.shard else ""))
    if run.started:
        suite.set("timestamp", printable(run.started))
    root.attrib |= {name: str(count) for name, count in totals.items()}

    properties = _add(suite, "properties")
    for name, value in circumstances(run).items():
        _add(properties, "property", name=name, value=value)
    for result in results:
        _add_case(suite, result, run)
    if run.warnings:
        _add(suite, "system-err").text = printable("\n".join(run.warnings))
    indent(root, " ")
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_case(suite: Element, result: CaseResult, run: Run) -> None:
    group = ".".join(filter(None, ("gpuops", result.operator, result.dtype)))
    name = case_name(result, run) if result.operator else result.id
    case = _add(suite, "testcase", classname=group, name=name, time=_seconds(result.seconds))
    if place := next((found for found in result.findings if found.is_failure and found.file), None):
        case.attrib |= {"file": printable(place.file), "line": str(place.line)}
    if tag := _TAGS.get(result.verdict):
        summary = result.message.strip().partition("\n")[0] if result.is_bad else result.reason
        outcome = _add(case, tag, type=result.cause or result.verdict, message=summary)
        rerun = f"\nrerun: {result.rerun}" if result.rerun else ""
        outcome.text = printable(result.message.rstrip() + rerun)
    lines = [measurement(result)] * (not tag) + list(map(_describe, result.findings))
    if text := "\n".join(filter(None, lines)):
        _add(case, "system-out").text = printable(text)


def _describe(finding: FindingRecord) -> str:
    """A failure's own text has the messages of errors."""
    others = [place for place in finding.places if place.note]
    lines = [f"{place.file}:{place.line}: {place.note}" for place in others]
    lines += [] if finding.is_failure else finding.message.splitlines()
    facts = {"case": finding.case, "accepted": finding.accepted, "rerun": finding.rerun}
    lines += [f"{name}: {value}" for name, value in facts.items() if value]
    return "\n  ".join([finding.heading, *lines])


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    texts = {key: printable(str(value)) for key, value in attributes.items()}
    return SubElement(parent, tag, texts)


def _seconds(value: float) -> str:
    return f"{value if math.isfinite(value) else 0:.3f}"
