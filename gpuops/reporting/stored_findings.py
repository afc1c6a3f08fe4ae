"""Findings as a report stores them: each whole in itself, and the same on any machine."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.results import CaseResult, Run


def repository_root() -> Path:
    """Outside a Git repository, it is the current folder."""
    here = Path(os.path.realpath("."))
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def with_findings_as_stored(run: Run) -> Run:
    """Paths start from the repository's root. A file outside it keeps its absolute path."""
    if not any(result.findings for result in run.results):
        return run
    root = repository_root()

    @cache
    def relative(file: str) -> str:
        if not Path(file).is_absolute() or not os.path.lexists(file):
            return file
        # Of a link that leaves the repository, only its own name is known there.
        paths = Path(os.path.realpath(file)), Path(os.path.normpath(file))
        inside = (path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root))
        return next(inside, file)

    def stored(finding: FindingRecord, result: CaseResult) -> FindingRecord:
        return replace(
            finding,
            file=relative(finding.file),
            places=tuple(replace(place, file=relative(place.file)) for place in finding.places),
            case=finding.case or result.id,
            rerun=finding.rerun or result.rerun,
            accepted=finding.accepted or result.reason * (result.verdict == "xfailed"),
        )

    results = [
        replace(result, findings=[stored(finding, result) for finding in result.findings])
        if result.findings
        else result
        for result in run.results
    ]
    return replace(run, results=results)
