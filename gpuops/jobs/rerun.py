"""The one command that runs a case again."""

import shlex
from dataclasses import replace

from gpuops.jobs.settings import Settings, SkipRule
from gpuops.reporting.results import GATE, CaseResult


def set_rerun(result: CaseResult, command: str) -> None:
    """A result that passed needs none, but its warnings do."""
    result.rerun = command if result.verdict != "passed" else ""
    result.findings = [replace(found, rerun=command) for found in result.findings]


def rerun_command(settings: Settings, result: CaseResult, xfail: SkipRule | None) -> str:
    """For the coverage gate, it runs the selected operators again."""
    operators = settings.operator if result.id == GATE else ()
    options = [] if result.id == GATE else [("case", result.id)]
    if settings.kernels:
        operators, options = (result.operator,), []
    options += [("tier", settings.tier)] if settings.tier != "quick" else []
    options += [("seed", str(result.seed)), ("device", result.device.partition("@")[0])]
    options += [("load", module) for module in settings.load]
    if settings.using:
        options += [("using", settings.using), ("arrays", settings.array_library)]
    options += [("xfail", ": ".join(xfail))] if xfail else []
    if result.cause == "timeout" and settings.timeout:
        options += [("timeout", f"{settings.timeout:f}".rstrip("0").rstrip("."))]
    elif result.cause in ("crash", "timeout") and not settings.kernels:
        options += [("workers", "1")]
    if settings.command:
        words = [word for name, value in options for word in (f"--{name}", value)]
        return shlex.join([*settings.command, *operators, *words])
    options += [("operator", operator) for operator in operators]
    flags = [f"--gpuops-{name}={value}" for name, value in options]
    return shlex.join(["pytest", "--pyargs", "gpuops.suite", *flags])
