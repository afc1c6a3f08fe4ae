"""A waiver lets one kind of finding in one kernel pass, for a reason."""

from typing import NamedTuple

from gpuops.errors import UsageError, brief, suggestion

# The sanitizer can leave these unchecked, so the launch finishes. Any other kind still stops it.
RECOVERABLE = ("race", "uninitialised")
UNSUPPORTED = "unsupported"  # the CPU device cannot run it, which says nothing about the kernel
_KINDS = (
    *RECOVERABLE,
    *("autotune", "out-of-bounds", "misaligned", "barrier", "warp-mask", "endless", "launch"),
    *("assertion", "fault", "refused", UNSUPPORTED),
)


class Waiver(NamedTuple):
    kernel: str
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"{self.kernel}:{self.kind}: {self.reason}"

    def covers(self, kernel: str, kind: str) -> bool:
        """A template's name covers all its instances."""
        return kind == self.kind and self.kernel in (kernel, kernel.partition("<")[0])


def parse_waiver(text: str) -> Waiver:
    target, _, reason = text.partition(": ")
    kernel, _, kind = (part.strip() for part in target.rpartition(":"))
    if not (kernel and reason.strip()):
        raise UsageError(
            f"a waiver is 'KERNEL:KIND: REASON', as in 'histogram:race: counts may be lost', "
            f"not {brief(text)}"
        )
    if kind not in _KINDS:
        raise UsageError(f"{brief(kind)} is no kind of finding; {suggestion(kind, _KINDS)}")
    return Waiver(kernel, kind, " ".join(reason.split()))
