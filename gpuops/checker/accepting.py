"""Which acceptance takes a finding, and whether the search can go on past that finding."""

from collections.abc import Container, Iterable

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.diagnosis import Diagnosis
from gpuops.checker.findings import ADVICE, Finding
from gpuops.checker.found import Found
from gpuops.checker.pinpointing import located
from gpuops.checker.scenario import Symptom
from gpuops.checker.subject import Subject
from gpuops.frontends.waivers import RECOVERABLE

# The others say that the check did not do its work, or keep it from that.
KINDS = (
    *RECOVERABLE,
    *("out-of-bounds", "barrier", "warp-mask", "launch", "assertion", "fault", "autotune", *ADVICE),
    *("precision", "tie", "lost-digits", "approximate", "missing-acquire", "block-order"),
    *("grid-limit", "empty", "loose-limit", "not-run", "not-sanitized"),
)
# A case that shows one of these still has every value compared.
_BESIDE_THE_VALUES = ("accuracy", "input-changed", "nondeterministic", "ignored-input", "infinity")


def choose(
    acceptances: Iterable[Acceptance], taken: Container[Acceptance | None], finding: Finding
) -> Acceptance | None:
    """Of those that are still free, the one that names the finding most closely."""
    free = (own for own in acceptances if own.kernel or own not in taken)
    fitting = (own for own in free if own.fits(finding.kind, finding.kernel, finding._places))
    return max(fitting, key=lambda own: len(own.lines), default=None)


def for_found(subject: Subject, found: Found, earlier: Iterable[Found]) -> Acceptance | None:
    seen = located(Finding(found.kind, found.message), found, subject.kernels.origin)
    taken = [other.acceptance for other in earlier]
    return choose(subject.options.acceptances, taken, seen)


def is_excusable(symptom: Symptom) -> bool:
    """Whether the sanitizer can let just this one pass, and take the launch to its end."""
    return symptom.fault is not None and symptom.kind in RECOVERABLE


def hides_nothing(diagnosis: Diagnosis) -> bool:
    """Or nothing but the very class of inputs, or the layout, that its kind names."""
    is_confined = bool(diagnosis.value_class) or diagnosis.kind == diagnosis.trait
    return is_confined or diagnosis.kind in _BESIDE_THE_VALUES
