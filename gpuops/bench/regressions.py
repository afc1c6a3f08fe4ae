"""Compares a run with a saved one."""

from collections.abc import Collection, Iterator
from pathlib import Path

from gpuops.bench.results import FORMAT, Benchmark, Counters, Measurement, Timing
from gpuops.errors import UsageError

_DRIFT = 0.03  # between runs, which the spread within a run does not show
_COSTS = (
    *("registers", "spill_bytes", "local_bytes", "requests", "sector_bytes"),
    *("reads", "conflict_ways", "bank_passes"),
)


def read_baseline(path: Path, run: Benchmark, names: Collection[str]) -> Benchmark:
    """Refuses, before the run, one that says nothing of these cases on this device."""
    baseline = FORMAT.read(path, Benchmark)
    if baseline.kind != run.kind:
        raise UsageError(f"{path} holds {baseline.kind}, and this run gives {run.kind}")
    if run.kind == "times" and baseline.device != run.device:
        raise UsageError(f"{path} was timed on {baseline.device}, and this is {run.device}")
    if run.kind == "counts" and baseline.device != run.device:
        raise UsageError(f"{path} has counts for {baseline.device}, and this is {run.device}")
    if _measured(baseline).keys().isdisjoint(names):
        raise UsageError(f"{path} has {run.kind} for none of these cases")
    return baseline


def regressions(run: Benchmark, baseline: Benchmark) -> list[str]:
    before = _measured(baseline)
    return [
        f"{name}: {change}"
        for name, case in _measured(run).items()
        if name in before
        for change in _changes(before[name], case)
    ]


def caveats(run: Benchmark, baseline: Benchmark) -> Iterator[str]:
    """What else differs between the two."""
    if new := [name for name in _measured(run) if name not in _measured(baseline)]:
        yield f"the baseline lacks {', '.join(new)}"
    ours, theirs = ({"seed": str(side.seed), **side.versions} for side in (run, baseline))
    for name, value in ours.items():
        if theirs.get(name, value) != value:
            yield f"the baseline has {name} {theirs[name]}, and this run {value}"


def _measured(run: Benchmark) -> dict[str, Measurement]:
    return {case.name: case for case in run.cases if getattr(case, run.kind)}


def _changes(old: Measurement, new: Measurement) -> Iterator[str]:
    if old.shapes != new.shapes:
        yield f"it cannot be compared, as its shapes went from {old.shapes} to {new.shapes}"
    elif old.times and new.times:
        yield from _slowdown(old.times.own, new.times.own)
    elif old.counts and new.counts:
        yield from _increases(old.counts, new.counts)


def _slowdown(old: Timing, new: Timing) -> Iterator[str]:
    change, noise = new.microseconds / old.microseconds - 1, _DRIFT + old.spread + new.spread
    if change > noise:
        yield (
            f"{old.microseconds:,.1f} us became {new.microseconds:,.1f}, which is {change:.1%} "
            f"slower, where noise allows {noise:.1%}"
        )


def _increases(old: Counters, new: Counters) -> Iterator[str]:
    worse = [name for name in _COSTS if not getattr(new, name) <= getattr(old, name)]
    for name in worse + ["access_bytes"] * (new.access_bytes < old.access_bytes):
        yield f"{name} went from {getattr(old, name):,} to {getattr(new, name):,}"
