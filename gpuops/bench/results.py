"""What a benchmark found, as it is stored. docs/performance.md describes each field."""

import math
from dataclasses import dataclass, field
from typing import Literal

from gpuops.documents import Format
from gpuops.errors import UsageError

FORMAT = Format("gpuops-bench", 1)

BenchKind = Literal["times", "counts"]


@dataclass(frozen=True)
class Timing:
    microseconds: float  # the median
    spread: float  # the interquartile range, as a share of the median

    def __post_init__(self) -> None:
        if not (0 < self.microseconds < math.inf and 0 <= self.spread < math.inf):
            raise UsageError(f"{self.microseconds} us with a spread of {self.spread} is no time")


@dataclass(frozen=True)
class Times:
    own: Timing
    beside: dict[str, Timing]  # copy, and cupy and torch where they ran
    megahertz: float  # the SM clock, just after

    def speedup(self, name: str) -> float | None:
        """Over the copy, this is the share of its bandwidth."""
        other = self.beside.get(name)
        return other.microseconds / self.own.microseconds if other else None


@dataclass(frozen=True)
class Counters:
    """A full operand is one at least as large as the largest input, in elements."""

    registers: int
    spill_bytes: int
    local_bytes: int
    access_bytes: int  # of the narrowest access to a full operand
    requests: int  # to global memory
    needed_bytes: int
    sector_bytes: int
    reads: float  # of the full input that is read most
    conflict_ways: int  # of the worst bank conflict
    conflict_at: str
    bank_passes: int

    def __post_init__(self) -> None:
        if not 0 <= self.reads < math.inf:
            raise UsageError(f"{self.reads} is no number of reads")

    @property
    def sector_efficiency(self) -> float:
        return self.needed_bytes / self.sector_bytes if self.sector_bytes else 1.0


@dataclass
class Measurement:
    name: str
    family: str = ""
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    bytes: int = 0
    kernels: list[str] = field(default_factory=list)
    verdict: Literal["passed", "failed", "blocked"] = "passed"
    message: str = ""  # why it did not pass, or else which peers could not run
    times: Times | None = None
    counts: Counters | None = None


@dataclass(frozen=True)
class TargetOutcome:
    """Of one target, over the cases that have it."""

    target: str
    met: list[str]
    missed: list[str]
    not_measured: list[str]


@dataclass
class Benchmark:
    kind: BenchKind
    device: str
    versions: dict[str, str]
    seed: int
    cases: list[Measurement]
    started: str = ""
    is_complete: bool = False
    host: dict[str, Timing] = field(default_factory=dict)
    targets: list[TargetOutcome] = field(default_factory=list)
