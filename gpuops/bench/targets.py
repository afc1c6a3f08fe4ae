"""The targets, and which cases meet them. Those for times are set for an H100."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuops.bench.results import Benchmark, Counters, Measurement, TargetOutcome, Times

HOST_OPERATOR = "add"


class _Speed(NamedTuple):
    text: str
    families: tuple[str, ...]
    against: tuple[str, ...]  # the fastest of them that ran
    least: float

    def is_met(self, times: Times | None) -> bool | None:
        speedups = list(filter(None, map(times.speedup, self.against))) if times else []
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
    # CuPy need not hand bfloat16 to cuBLAS.
    _Speed("bfloat16 matmul: 60% of cuBLAS", ("mma",), ("torch",), 0.6),
    _Speed("attention: never behind PyTorch's flash back end", ("attention",), ("torch",), 1),
)
_HOST = {
    "host time: plan.run() within 1.2x of a bare RawKernel": ("plan.run", "RawKernel", 1.2),
    "host time: ops.add no slower than cupy.add": ("ops.add", "cupy.add", 1),
}
_MEMORY_BOUND = (*_LIGHT, "transposed", *_ROWS)
_ON_TENSOR_CORES = ("mma", "attention")
_ALL = (*_MEMORY_BOUND, "matmul", *_ON_TENSOR_CORES)
_COUNTS: dict[str, tuple[tuple[str, ...], Callable[[Counters], bool]]] = {
    "no spills": (_ALL, lambda counts: not counts.spill_bytes),
    "16-byte accesses": (_ALL, lambda counts: counts.access_bytes >= 16),
    "95% sector efficiency": (_ALL, lambda counts: counts.sector_efficiency >= 0.95),
    "one read of each input": (_MEMORY_BOUND, lambda counts: counts.reads <= 1),
    "no conflict worse than two-way": (_ALL, lambda counts: counts.conflict_ways <= 2),
    "no conflict on tensor cores": (_ON_TENSOR_CORES, lambda counts: counts.conflict_ways == 1),
}


def has_host_targets(names: Sequence[str]) -> bool:
    return any(name.partition("/")[0] == HOST_OPERATOR for name in names)


def outcomes(benchmark: Benchmark) -> list[TargetOutcome]:
    """Of each target that some case has. A run of counts gives the times as not measured."""
    targets = _outcomes(benchmark)
    return [target for target in targets if target.met or target.missed or target.not_measured]


def _outcomes(benchmark: Benchmark) -> Iterator[TargetOutcome]:
    def having(families: Sequence[str]) -> list[Measurement]:
        return [case for case in benchmark.cases if case.family in families]

    for text, (families, test) in _COUNTS.items() if benchmark.kind == "counts" else ():
        cases = having(families)
        verdicts = {case.name: test(case.counts) if case.counts else None for case in cases}
        yield _outcome(text, verdicts)
    for speed in _SPEEDS:
        verdicts = {case.name: speed.is_met(case.times) for case in having(speed.families)}
        yield _outcome(speed.text, verdicts)
    if benchmark.host or has_host_targets([case.name for case in benchmark.cases if case.family]):
        for text, (own, other, most) in _HOST.items():
            ours, theirs = benchmark.host.get(own), benchmark.host.get(other)
            is_met = ours.microseconds <= most * theirs.microseconds if ours and theirs else None
            yield _outcome(text, {own: is_met})


def _outcome(target: str, verdicts: dict[str, bool | None]) -> TargetOutcome:
    met, missed, unknown = (
        [name for name, verdict in verdicts.items() if verdict is wanted]
        for wanted in (True, False, None)
    )
    return TargetOutcome(target, met, missed, unknown)
