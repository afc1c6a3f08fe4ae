"""Findings' files as a report names them: from the repository's root, so on any machine alike."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.results import Run


def repository_root() -> Path:
    """Outside a Git repository, it is the current folder."""
    here = Path(os.path.realpath("."))
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def with_relative_paths(run: Run) -> Run:
    """A file outside the repository keeps its absolute path."""
    if not any(result.findings for result in run.results):
        return run
    root = repository_root()

    @cache
    def relative(file: str) -> str:
        if not Path(file).is_absolute() or "\0" in file:
            return file
        # Of a link that leaves the repository, only its own name is known there.
        paths = Path(os.path.realpath(file)), Path(os.path.normpath(file))
        inside = (path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root))
        return next(inside, file)

    def moved(finding: FindingRecord) -> FindingRecord:
        places = tuple(replace(place, file=relative(place.file)) for place in finding.places)
        return replace(finding, file=relative(finding.file), places=places)

    results = [
        replace(result, findings=list(map(moved, result.findings))) if result.findings else result
        for result in run.results
    ]
    return replace(run, results=results)
