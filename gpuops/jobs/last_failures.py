"""Remembers which cases failed, and with which seeds. It is a cache, so damage reads as none."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpuops.compiler.cache import cache_folder, fingerprint
from gpuops.documents import Format
from gpuops.errors import UsageError
from gpuops.jobs.settings import Settings
from gpuops.reporting.results import CaseResult

_FORMAT = Format("gpuops-failures", 1)


@dataclass
class _Failures:
    seeds: dict[str, int]  # by case id


def _file(settings: Settings) -> Path | None:
    """A case that passes with one implementation may still fail with another."""
    folder, key = cache_folder(), [str(Path(settings.project).resolve())]
    key += [settings.using] if settings.using else []
    return folder and folder / "failures" / fingerprint(key)


def last_failures(settings: Settings) -> dict[str, int]:
    if file := _file(settings):
        with contextlib.suppress(UsageError):
            return _FORMAT.read(file, _Failures).seeds
    return {}


def remember(settings: Settings, results: Iterable[CaseResult]) -> None:
    """A failure is kept until its case passes with that seed."""
    before, file = last_failures(settings), _file(settings)
    after, fresh = dict(before), dict[str, int]()
    for result in results:
        if result.is_bad:
            fresh.setdefault(result.id, result.seed)
        elif before.get(result.id) == result.seed and result.verdict != "skipped":
            del after[result.id]
    if file and after | fresh != before:
        with contextlib.suppress(UsageError):
            _FORMAT.write(file, _Failures(after | fresh))
