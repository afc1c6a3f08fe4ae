"""Joins shards into one run, which is complete only if they are all there and all belong."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuops.reporting.phrases import counted
from gpuops.reporting.results import CaseResult, Run, fingerprint
from gpuops.reporting.summary import caveats
from gpuops.reporting.using import describe_implementation

_NAMED = 10  # missing shards, or sources that differ


class ReportFile(NamedTuple):
    name: str  # of its file
    run: Run

    @property
    def number(self) -> int:
        return self.run.shard[0] if self.run.shard else 1


def merge(reports: Sequence[ReportFile]) -> Run:
    """All that is wrong with the set goes in `stopped_by`."""
    if len(reports) == 1 and not reports[0].run.shard:
        return reports[0].run
    identities = [_identity(report.run) for report in reports]
    # The run is the one that most files belong to.
    votes = Counter(tuple(identity.items()) for identity in identities)
    chosen = max(identities, key=lambda facts: (len(facts), votes[tuple(facts.items())]))
    model, shards, problems = reports[identities.index(chosen)], list[ReportFile](), []
    for report, own in zip(reports, identities, strict=True):
        others = [f"{k} {own[k]}, not {v}" for k, v in chosen.items() if own.get(k, v) != v]
        if others := others or _other_sources(report, [model, *shards]):
            problems.append(f"{report.name} is from another run ({'; '.join(others)})")
        else:
            shards.append(report)
    shards.sort(key=lambda shard: shard.number)
    problems += _gaps(shards, model.run.shard[1] if model.run.shard else 1)

    devices, results = _joined(shards)
    if not problems and fingerprint(result.id for result in results) != model.run.fingerprint:
        problems.append("the shards do not hold the cases that the run selected")
    runs, versions = [shard.run for shard in shards], _versions(shards)
    mixed = [f"the shards differ in {k}: {', '.join(v)}" for k, v in versions.items() if len(v) > 1]
    stated = [*dict.fromkeys(text for run in runs for text in _stated_warnings(run))]
    return replace(
        model.run,
        shard=None,
        devices=devices,
        versions={name: ", ".join(found) for name, found in versions.items()},
        expected=model.run.total,
        started=min(filter(None, (run.started for run in runs)), default=""),
        seconds=sum(run.seconds for run in runs),
        results=results,
        is_complete=not problems,
        stopped_by="; ".join(problems),
        warnings=[*stated, *caveats(results, model.run.selection), *mixed],
        stated_warnings=[*stated, *mixed],
        sources={name: digest for run in runs for name, digest in run.sources.items()},
        is_sanitized=all(run.is_sanitized for run in runs),
    )


def _identity(run: Run) -> dict[str, object]:
    """What all shards of one run share, less what this one stopped too soon to know."""
    facts = {
        "seed": str(run.seed),
        "repeat": str(run.repeat),
        "tier": run.tier,
        "shards": run.shard[1] if run.shard else 1,
        "using": describe_implementation(run) or "the operators' kernels",
        "gpuops": run.versions.get("gpuops"),
        "device": "+".join(sorted(set(map(_kind_of_device, run.devices)))),
        "selection": run.fingerprint and f"{run.fingerprint} of {counted(run.total, 'case')}",
    }
    return {name: value for name, value in facts.items() if value}


def _kind_of_device(name: str) -> str:
    """Shards may differ in a GPU's number and in the machine, but not in a CPU device's target."""
    return name.partition("@")[0] if name.startswith("cpu") else name.partition(":")[0]


def _other_sources(report: ReportFile, accepted: Sequence[ReportFile]) -> list[str]:
    """A shard that stopped before it knew its cases has no digests, and is incomplete anyway."""
    own = report.run.sources
    for name, other in accepted:
        if report.run.fingerprint and other.fingerprint and bool(own) != bool(other.sources):
            return [f"another gpuops than that of {name} wrote it"]
        changed = [key for key, theirs in other.sources.items() if own.get(key, theirs) != theirs]
        if changed:
            return [f"its sources differ from those of {name}, in {', '.join(changed[:_NAMED])}"]
    return []


def _stated_warnings(run: Run) -> list[str]:
    """Less those that follow from its results, since another shard's may answer them."""
    if run.stated_warnings is not None:
        return run.stated_warnings
    derived = set(caveats(run.results, run.selection))  # an older file has only their words
    return [warning for warning in run.warnings if warning not in derived]


def _gaps(shards: Sequence[ReportFile], count: int) -> Iterator[str]:
    names = defaultdict(list)
    for shard in shards:
        names[shard.number].append(shard.name)
    absent = (index for index in range(1, count + 1) if index not in names)
    for index in itertools.islice(absent, _NAMED):
        yield f"shard {index}/{count} is missing"
    if (rest := count - len(names) - _NAMED) > 0:
        yield f"{rest:,} more are missing"
    for index, files in names.items():
        if len(files) > 1 and count == 1:
            yield f"{' and '.join(files)} are whole runs; to compare two, use --baseline"
        elif len(files) > 1:
            yield f"shard {index}/{count} is duplicated, in {' and '.join(files)}"
    for shard in shards:
        # A shard with no cases, or with only skips, is whole. The merged run is judged for those.
        if not shard.run.is_complete or len(shard.run.results) != shard.run.expected:
            cause = f" ({shard.run.stopped_by})" if shard.run.stopped_by else ""
            yield f"shard {shard.number}/{count} in {shard.name} is incomplete{cause}"


def _joined(shards: Sequence[ReportFile]) -> tuple[dict[str, str], list[CaseResult]]:
    """Where a case is there twice, a failure wins."""
    devices: dict[str, str] = {}
    results: dict[tuple[str, int], CaseResult] = {}
    for shard in shards:
        renamed = {}
        for name, description in shard.run.devices.items():
            if devices.setdefault(name, description) != description:
                renamed[name] = f"{name} of shard {shard.number}"
                devices[renamed[name]] = description
        for result in shard.run.results:
            if result.device in renamed:
                result = replace(result, device=renamed[result.device])
            key = result.id, result.seed
            results[key] = max(results.get(key, result), result, key=severity)
    return devices, list(results.values())


def _versions(shards: Sequence[ReportFile]) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for shard in shards:
        for name, version in shard.run.versions.items():
            found[name][version] = None
    return found


def severity(result: CaseResult) -> tuple[int, float]:
    order = ("skipped", "passed", "xfailed", "blocked", "failed")
    return order.index(result.verdict), result.share_of_tolerance
