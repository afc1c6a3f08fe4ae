"""What an exception says about a kernel."""

from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory, ValidationError
from gpuops.reporting.results import CaseResult, Cause

_CAUSES: dict[type, Cause] = {
    ValidationError: "mismatch",
    KernelFault: "fault",
    CompileError: "compile",
    MemoryError: "memory",
    OutOfMemory: "memory",
    DeviceError: "environment",
}


def blame(result: CaseResult, error: BaseException | None) -> None:
    causes = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    result.cause = next(causes, "exception")
    result.verdict = "blocked" if result.cause in ("memory", "environment") else "failed"
