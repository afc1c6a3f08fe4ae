"""`gpuops validate`: runs operators' cases as a job."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuops.cli.job import own_command, refuse_unknown_flags, run_job, voiding_reports
from gpuops.jobs.settings import OPTIONS, resolve


def validate(flags: Mapping[str, Any]) -> int:
    """Takes the flags that were given, by their names."""
    with voiding_reports(flags):
        known = [f"--{key}" for key in OPTIONS if key not in ("operator", "waive")]
        refuse_unknown_flags(flags.get("operator", ()), known)
        settings = resolve(flags, Path.cwd())
    return run_job(replace(settings, is_job=True, command=(*own_command(), "validate")))
