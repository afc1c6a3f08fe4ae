"""A benchmark in words and tables."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from gpuops.bench.results import Benchmark, Counters, Measurement, TargetOutcome, Times
from gpuops.reporting.terminal import plain_table

_NOISY_SPREAD = 0.05
_THROTTLED = 0.75  # of the fastest clock in the run
_TIMES = ("time (us)", "spread", "GB/s", "of copy", "vs CuPy", "vs PyTorch")
_COUNTS = ("registers", "spills (B)", "local (B)", "access (B)", "sectors", "reads", "conflict")


def case_table(benchmark: Benchmark) -> Table:
    table = plain_table("case", *(_TIMES if benchmark.kind == "times" else _COUNTS))
    for column in table.columns[1:]:
        column.justify = "right"
    for case in benchmark.cases:
        if case.times:
            table.add_row(case.name, *_time_cells(case, case.times))
        elif case.counts:
            table.add_row(case.name, *_count_cells(case.counts))
        else:
            table.add_row(case.name, Text(case.verdict.upper(), "bold red"))
    return table


def _time_cells(case: Measurement, times: Times) -> list[str]:
    own = times.own
    return [
        f"{own.microseconds:,.1f}",
        f"{own.spread:.1%}",
        f"{case.bytes / own.microseconds / 1e3:,.0f}",
        f"{times.speedup('copy'):.1%}",
        *(f"{ratio:.2f}x" if ratio else "" for ratio in map(times.speedup, ("cupy", "torch"))),
    ]


def _count_cells(counts: Counters) -> list[str]:
    return [
        *map(str, (counts.registers, counts.spill_bytes, counts.local_bytes, counts.access_bytes)),
        f"{counts.sector_efficiency:.1%}",
        f"{counts.reads:,.3f}".rstrip("0").rstrip("."),
        f"{counts.conflict_ways}-way" if counts.conflict_ways > 1 else "none",
    ]


def host_table(benchmark: Benchmark) -> Table:
    table = plain_table("call", "host time (us)", "spread")
    for name, timing in benchmark.host.items():
        table.add_row(name, f"{timing.microseconds:.2f}", f"{timing.spread:.1%}")
    return table


def target_table(benchmark: Benchmark) -> Table:
    table = plain_table("target (times are for an H100)", "result")
    for outcome in benchmark.targets:
        style = "bold red" if outcome.missed else "" if outcome.not_measured else "green"
        table.add_row(outcome.target, Text(_result(outcome), style))
    return table


def _result(outcome: TargetOutcome) -> str:
    measured = len(outcome.met) + len(outcome.missed)
    if not measured:
        return "not measured"
    rest = f"; {len(outcome.not_measured)} not measured" if outcome.not_measured else ""
    if outcome.missed:
        return f"MISSED in {len(outcome.missed)} of {measured}: {', '.join(outcome.missed)}{rest}"
    return f"met in {measured} of {measured}{rest}"


def notes(benchmark: Benchmark) -> Iterator[str]:
    fastest = max((case.times.megahertz for case in benchmark.cases if case.times), default=0)
    for case in benchmark.cases:
        if case.counts and case.counts.conflict_ways > 2:
            yield f"{case.name}: its worst conflict is at {case.counts.conflict_at}"
        if not case.times:
            continue
        if case.message:
            yield f"{case.name}: {case.message}"
        if case.times.own.spread > _NOISY_SPREAD:
            yield f"{case.name}: its times are noisy; is something else using the GPU?"
        if case.times.megahertz < _THROTTLED * fastest:
            yield f"{case.name}: the GPU ran at {case.times.megahertz:.0f} of {fastest:.0f} MHz"
