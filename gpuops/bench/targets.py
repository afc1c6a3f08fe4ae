"""The targets, and which cases meet them. Those for times are set for an H100."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuops.bench.results import Benchmark, Figures, Measurement, TargetOutcome, Times

HOST_OPERATOR = "add"


class _Speed(NamedTuple):
    text: str
    families: tuple[str, ...]
    against: tuple[str, ...]  # the fastest of them that ran
    least: float

    def is_met(self, times: Times) -> bool | None:
        speedups = list(filter(None, map(times.speedup, self.against)))
        return min(speedups) >= self.least if speedups else None


_LIGHT, _STRIDED, _ROWS = ("light", "broadcast"), ("broadcast", "transposed"), ("rows", "fused")
_SPEEDS = (
    _Speed("light elementwise: 95% of copy bandwidth", _LIGHT, ("copy",), 0.95),
    _Speed("light elementwise: never behind CuPy", _LIGHT, ("cupy",), 1),
    _Speed("light elementwise: never behind PyTorch", _LIGHT, ("torch",), 1),
    _Speed("broadcast and transposed: 85% of copy bandwidth", _STRIDED, ("copy",), 0.85),
    _Speed("broadcast and transposed: 1.5x PyTorch", _STRIDED, ("torch",), 1.5),
    _Speed("rows: 90% of copy bandwidth", _ROWS, ("copy",), 0.9),
    _Speed("fused rows: 2x CuPy", ("fused",), ("cupy",), 2),
    _Speed("matmul: 60% of cuBLAS without TF32", ("matmul",), ("cupy", "torch"), 0.6),
)
_HOST = {
    "host time: plan.run() within 1.2x of a bare RawKernel": ("plan.run", "RawKernel", 1.2),
    "host time: ops.add no slower than cupy.add": ("ops.add", "cupy.add", 1),
}
_MEMORY_BOUND = (*_LIGHT, "transposed", *_ROWS)
_ALL = (*_MEMORY_BOUND, "matmul")
_COUNTS: dict[str, tuple[tuple[str, ...], Callable[[Figures], bool]]] = {
    "no spills": (_ALL, lambda each: not each.spill_bytes),
    "16-byte accesses": (_ALL, lambda each: each.access_bytes >= 16),
    "95% sector efficiency": (_ALL, lambda each: each.sector_efficiency >= 0.95),
    "one read of each input": (_MEMORY_BOUND, lambda each: each.reads <= 1),
    "no conflict worse than two-way": (_ALL, lambda each: each.conflict_ways <= 2),
}


def has_host_targets(names: Sequence[str]) -> bool:
    return any(each.partition("/")[0] == HOST_OPERATOR for each in names)


def outcomes(benchmark: Benchmark) -> list[TargetOutcome]:
    """Of each target that some case has. A run of counts gives the times as not measured."""
    return [each for each in _outcomes(benchmark) if each.met or each.missed or each.not_measured]


def _outcomes(benchmark: Benchmark) -> Iterator[TargetOutcome]:
    def having(families: Sequence[str]) -> list[Measurement]:
        return [each for each in benchmark.cases if each.family in families]

    for text, (families, test) in _COUNTS.items() if benchmark.kind == "counts" else ():
        yield _sorted(
            text, {e.name: test(e.counts) if e.counts else None for e in having(families)}
        )
    for speed in _SPEEDS:
        verdicts = {
            e.name: speed.is_met(e.times) if e.times else None for e in having(speed.families)
        }
        yield _sorted(speed.text, verdicts)
    if benchmark.host or has_host_targets([each.name for each in benchmark.cases if each.family]):
        for text, (own, other, most) in _HOST.items():
            ours, theirs = benchmark.host.get(own), benchmark.host.get(other)
            is_met = ours.microseconds <= most * theirs.microseconds if ours and theirs else None
            yield _sorted(text, {own: is_met})


def _sorted(target: str, verdicts: dict[str, bool | None]) -> TargetOutcome:
    met, missed, unknown = (
        [name for name, verdict in verdicts.items() if verdict is each]
        for each in (True, False, None)
    )
    return TargetOutcome(target, met, missed, unknown)
