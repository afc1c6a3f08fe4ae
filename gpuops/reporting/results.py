"""The outcome of a run and of its cases, as plain data."""

import hashlib
import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from gpuops.reporting.findings import USAGE, FindingRecord

GATE = "coverage"  # the id of the coverage gate's result, which belongs to no operator

# "blocked" means that the environment could not run the case. It is no verdict on the kernel.
Verdict = Literal["passed", "failed", "blocked", "skipped", "xfailed"]
Cause = Literal[
    "",
    "mismatch",  # a wrong value, a damaged guard band or a changed input
    "fault",  # the kernel did something illegal
    "crash",  # the process died
    "timeout",
    "compile",
    "exception",  # from a launcher or a reference
    "coverage",  # the gate found a gap
    "unexpected pass",
    "memory",  # blocked: the host or the GPU ran out
    "environment",  # blocked: any other trouble with the device
]
_STATUSES: dict[Verdict, int] = {"passed": 0, "failed": 1, "blocked": 3}
_USAGE_STATUS = 2


@dataclass
class CaseResult:
    """Within a run, the id and the seed together tell one from any other."""

    id: str
    operator: str
    dtype: str
    is_gradient: bool = False
    verdict: Verdict = "passed"
    # Of the element that came nearest to its tolerance, or went furthest past it. None where
    # nothing was measured. The error is infinite where, say, a NaN stands for a number.
    error: float | None = None
    limit: float | None = None  # the tolerance
    unit: str = ""
    message: str = ""
    rerun: str = ""
    cause: Cause = ""
    reason: str = ""  # that the user gave for a skip or an expected failure
    seed: int = 0
    device: str = ""  # a key of `Run.devices`; empty if the case never reached one
    seconds: float = 0
    # Of a case that passed. None where it is not known.
    has_compared: bool | None = None  # a number, in each output
    launches: int | None = None
    warnings: list[str] = field(default_factory=list)
    findings: list[FindingRecord] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)  # FILE:LINE, in a check that passed

    @property
    def is_bad(self) -> bool:
        """Whether it keeps the run from being green."""
        return self.verdict in ("failed", "blocked")

    @property
    def is_unexplained(self) -> bool:
        """Whether it is bad, and none of its findings says why."""
        return self.is_bad and not any(finding.is_failure for finding in self.findings)

    @property
    def is_usage_error(self) -> bool:
        """Whether it failed only because its table does not fit its code."""
        return {finding.kind for finding in self.findings if finding.is_failure} == {USAGE}

    @property
    def share_of_tolerance(self) -> float:
        """-1 where nothing was measured."""
        if not self.error:
            return -1 if self.error is None else 0
        return self.error / self.limit if self.limit else math.inf

    @property
    def heading(self) -> str:
        return f"{self.verdict.upper()} {self.id}"

    @property
    def details(self) -> str:
        return textwrap.indent(f"{self.message.rstrip()}\nrerun: {self.rerun}", "  ")

    def describe(self) -> str:
        return f"{self.heading}\n{self.details}"


@dataclass
class Run:
    seed: int = 0  # the first, where `repeat` is more than 1
    repeat: int = 1
    tier: str = "quick"
    # What was asked for, by option, such as {"operator": ["gelu"], "dtype": ["float32"]}.
    selection: dict[str, list[str]] = field(default_factory=dict)
    shard: tuple[int, int] | None = None  # I of N, where I counts from 1
    devices: dict[str, str] = field(default_factory=dict)  # descriptions by name
    # gpuops, python, numpy, nvrtc, cupy and driver, less those that played no part.
    versions: dict[str, str] = field(default_factory=dict)
    expected: int = 0  # the number of results that this run, or this shard, was to report
    total: int = 0  # the same for all shards together
    fingerprint: str = ""  # of the ids of all shards together; empty until they are known
    sources: dict[str, str] = field(default_factory=dict)  # a shard's digests, by file or kernel
    is_sanitized: bool = False
    started: str = ""  # ISO 8601, in UTC
    seconds: float = 0
    results: list[CaseResult] = field(default_factory=list)
    is_complete: bool = False
    stopped_by: str = ""  # why it is not complete, where that is known
    warnings: list[str] = field(default_factory=list)
    # Those of them that do not follow from its results. None in a file from before this was kept.
    stated_warnings: list[str] | None = None

    @property
    def doubt(self) -> str:
        """Why the run cannot be green even if no case failed. Empty if it can."""
        if not self.is_complete or len(self.results) != self.expected:
            cause = f": {self.stopped_by}" if self.stopped_by else ""
            progress = f"{len(self.results)} of {self.expected} results"
            return f"the run is incomplete, with {progress}{cause}"
        cases = [result for result in self.results if result.id != GATE]
        if all(case.verdict == "skipped" for case in cases):
            return "every case was skipped" if cases else "no case ran"
        return ""

    @property
    def verdict(self) -> Verdict:
        """Passed, failed or blocked."""
        verdicts = {result.verdict for result in self.results}
        if "failed" in verdicts:
            return "failed"
        return "blocked" if "blocked" in verdicts or self.doubt else "passed"

    @property
    def exit_status(self) -> int:
        failed = [result for result in self.results if result.verdict == "failed"]
        if failed and all(result.is_usage_error for result in failed):
            return _USAGE_STATUS
        return _STATUSES[self.verdict]


def fingerprint(ids: Iterable[str]) -> str:
    """The same for the same ids in any order, and however often each is repeated."""
    text = "\n".join(sorted(set(ids)))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
