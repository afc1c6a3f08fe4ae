"""`gpuops validate`: runs the suite as a job, and turns its verdict into an exit status."""

import shutil
import signal
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuops.errors import DeviceError, GpuopsError, UsageError, suggestion
from gpuops.jobs.names import id_of
from gpuops.jobs.settings import OPTIONS, Settings, named_reports, resolve
from gpuops.pytest_plugin.workers.recorder import Terminated
from gpuops.reporting.results import GATE
from gpuops.reporting.terminal import TerminalReport, plain_console
from gpuops.suite.session import run_suite


def validate(flags: Mapping[str, Any]) -> int:
    """Takes the flags that were given, by their names."""
    command = (*_own_command(), "validate")
    settings = replace(_settings(flags), is_job=True, command=command)
    with TerminalReport(plain_console()) as report:
        recorder = run_suite(settings, report)
    run, error = recorder.run, recorder.error

    if run.results:
        report.summarise(run)
    if isinstance(error, KeyboardInterrupt):
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)
    if error and run.verdict != "failed":
        raise error if isinstance(error, GpuopsError) else DeviceError(run.doubt)
    if not recorder.results or (run.doubt and not run.results and not settings.list):
        raise DeviceError(run.doubt)
    if settings.list:
        ids = dict.fromkeys(map(id_of, recorder.results))
        print("".join(f"{id}\n" for id in ids if id != GATE), end="", flush=True)
        return 0
    return run.exit_status


def _settings(flags: Mapping[str, Any]) -> Settings:
    """An unknown flag arrives among the operators, so that it voids old reports too."""
    try:
        for word in (word for word in flags.get("operator", ()) if word.startswith("-")):
            known = [f"--{key}" for key in OPTIONS if key not in ("operator", "waive")]
            name = word.partition("=")[0]
            raise UsageError(f"there is no option {name!r}; {suggestion(name, known)}")
        return resolve(flags, Path.cwd())
    except UsageError as error:
        from gpuops.reporting.files import void_reports

        void_reports(error, named_reports(flags, Path.cwd()))
        raise


def _own_command() -> list[str]:
    """The words that start this very installation, which need not be on the PATH."""
    script = Path(sys.argv[0])
    if script.name != "gpuops":
        return [sys.executable, "-m", "gpuops"]
    found = shutil.which("gpuops")
    return ["gpuops" if found and script.resolve() == Path(found).resolve() else str(script)]
