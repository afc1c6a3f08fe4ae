"""What a check found, and the words for it."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.unreached import LineCoverage
from gpuops.errors import ValidationError
from gpuops.harness.places import ErrorMap, Place, foremost
from gpuops.numerics.dtypes import Array

# By kind: what is wrong, and what to do. The sanitizer's own messages say both.
ADVICE = {
    "wrong-value": ("A result is wrong.", ""),
    "accuracy": ("Results are close, but outside the tolerance.", ""),
    "overflow": (
        "Finite inputs give an infinity or a NaN where the reference does not, or the reverse.",
        "Look for a step that overflows, or 0 / 0. If such inputs cannot occur, give a domain.",
    ),
    "nan": (
        "A NaN is handled wrongly.",
        "Comparisons with NaN are false, and fmax and fmin drop it. If it cannot occur, waive nan.",
    ),
    "infinity": (
        "An infinity is handled wrongly.",
        "Look for inf - inf or 0 * inf. If it cannot occur, waive infinity.",
    ),
    "subnormals": (
        "A subnormal input is handled wrongly.",
        "If flushing them to zero is intended, waive subnormals.",
    ),
    "extremes": (
        "A very large or very small input is handled wrongly.",
        "Look for a step that leaves the type's range. If they cannot occur, waive extremes.",
    ),
    "signed-zero": (
        "The sign of a zero is wrong, or is handled wrongly.",
        "If it does not matter, waive signed_zero.",
    ),
    "underflow": ("A result near the smallest floats is lost to underflow on the way.", ""),
    "cancellation": (
        "Near a zero of the formula, a result is outside the tolerance.",
        "It is within what rounding one of its terms does, so it is only a warning.",
    ),
    "ignored-input": (
        "A result changes with input elements that the reference ignores.",
        "Padding and unused slots may hold anything, and 0 * NaN is NaN: select, and do not "
        "multiply. If they are never NaN, waive nan.",
    ),
    "unwritten": ("Part of an output is never written.", "Check the tail, and the grid's size."),
    "input-changed": (
        "The kernel writes to an input.",
        "If that is its result, list the input in updates.",
    ),
    "in-place": (
        "It goes wrong only when the output is an input.",
        "An element is written before all that need it have read it.",
    ),
    "strides": (
        "It goes wrong only on an input that is not contiguous.",
        "Use the input's strides.",
    ),
    "misaligned": (
        "It goes wrong only on a pointer that is not aligned to 16 bytes, as a slice's may not be.",
        "Test every pointer before a vector access, or promise the aligned layout.",
    ),
    "nondeterministic": (
        "A second run on the same inputs gives other bits.",
        "Look for state that outlives a launch. For float atomics, say it is not deterministic.",
    ),
    "order": (
        "It goes wrong only when its threads run in another order, as they may on a GPU.",
        "Atomics are indivisible, but land in any order: order them with a barrier or a second "
        "launch, or combine values in a way that commutes.",
    ),
    "index-overflow": (
        "It goes wrong only at a huge size.",
        "Compute indices in 64 bits and let the grid cover them all, or declare max_elements "
        "(--max-elements).",
    ),
    "exception": ("The launcher raised an exception.", "If it takes only some shapes, list those."),
}


@dataclass(frozen=True)
class Finding:
    """`inputs` are the smallest that were found to show it. `saved` is their file, if any."""

    kind: str
    message: str
    inputs: tuple[Array, ...] = field(default=(), repr=False, compare=False)
    saved: Path | None = None
    is_assumption: bool = field(default=False, repr=False)  # its message is then one line
    kernel: str = field(default="", repr=False, compare=False)
    case: str = field(default="", repr=False, compare=False)  # its sizes and layout, in words
    _places: tuple[Place, ...] = field(default=(), repr=False, compare=False)
    _error_map: ErrorMap | None = field(default=None, repr=False, compare=False)
    _acceptance: Acceptance | None = field(default=None, repr=False, compare=False)

    @property
    def file(self) -> str:
        """Empty where no source is known."""
        return place.file if (place := foremost(self._places)) else ""

    @property
    def line(self) -> int:
        return place.line if (place := foremost(self._places)) else 0

    def describe(self, severity: str) -> str:
        if self._acceptance:
            place = f" at {Path(self.file).name}:{self.line}" * bool(self.line)
            return f"{severity} {self.kind}{place}: {self._acceptance.reason}"
        if self.is_assumption:
            return f"{severity} {self.kind}: {self.message}" + f" ({self.saved})" * bool(self.saved)
        saved = f"\nSaved for replay in {self.saved}" if self.saved else ""
        return f"{severity} {self.kind}\n{textwrap.indent(self.message + saved, '  ')}"


@dataclass(frozen=True)
class Report:
    failures: list[Finding]
    warnings: list[Finding]
    cases: int
    device: str
    seed: int
    _accepted: list[Finding] = field(default_factory=list, repr=False)
    line_coverage: LineCoverage = field(default_factory=LineCoverage, repr=False, compare=False)

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        """So that `assert gpuops.check(...)` cannot pass a wrong kernel."""
        return self.ok

    def __str__(self) -> str:
        return "\n".join(line for _, line in self._lines(is_brief=True))

    def _lines(self, is_brief: bool = False) -> Iterator[tuple[str, str]]:
        """Each with the severity of the finding that it heads, if any."""
        assumptions = [found for found in self.warnings if found.is_assumption]
        paragraphs = [
            *(("FAILED", [found]) for found in self.failures),
            *(("ACCEPTED", [found]) for found in self._accepted),
            *(("WARNING", [found]) for found in self.warnings if not found.is_assumption),
            *[("WARNING", assumptions)] * bool(assumptions),
        ]
        for severity, findings in paragraphs:
            for found in findings:
                heading, *rest = found.describe(severity).split("\n")
                yield from [(severity, heading), *(("", line) for line in rest)]
            yield "", ""
        coverage = self.line_coverage if self.ok else LineCoverage()  # a failure ends cases early
        if not is_brief and str(coverage):
            yield from (("", line) for line in [*str(coverage).split("\n"), ""])
        counts = (
            f"{len(found)} {noun}{'s' * (len(found) != 1)}"
            for noun, found in (("failure", self.failures), ("warning", self.warnings))
        )
        accepted = f", with {len(self._accepted)} accepted," * bool(self._accepted)
        cases = f"{self.cases} case{'s' * (self.cases != 1)}"
        total = f"{' and '.join(counts)}{accepted} from {cases} on {self.device}, seed {self.seed}"
        yield "", total + f"; {coverage.in_brief()}" * bool(is_brief and coverage.unreached)

    def raise_for_failure(self) -> None:
        __tracebackhide__ = True
        if self.failures:
            error = ValidationError(str(self))
            error._report = self
            raise error
