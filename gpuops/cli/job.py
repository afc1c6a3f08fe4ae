"""Runs the suite as a job, for `validate` and `check`, and turns its verdict into a status."""

import shutil
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gpuops.errors import DeviceError, GpuopsError, UsageError, suggestion
from gpuops.jobs.settings import Settings, named_reports


def run_job(settings: Settings) -> int:
    if not settings.coverage or settings.list:
        return _run(settings)
    from gpuops.emulator.line_coverage.lcov import writing_lcov

    with ExitStack() as stack:
        with voiding_reports(settings.reports):
            reports = settings.reports.values()
            stack.enter_context(writing_lcov(settings.coverage, settings.device, print, reports))
        return _run(settings)


def _run(settings: Settings) -> int:
    from gpuops.jobs.names import id_of
    from gpuops.pytest_plugin.workers.recorder import Terminated
    from gpuops.reporting.kernel_summary import KernelsReport
    from gpuops.reporting.results import GATE
    from gpuops.reporting.terminal import TerminalReport, plain_console
    from gpuops.suite.session import run_suite

    with (KernelsReport if settings.kernels else TerminalReport)(plain_console()) as report:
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


@contextmanager
def voiding_reports(flags: Mapping[str, Any], is_a_job: bool = True) -> Iterator[None]:
    """A refused command leaves no older run's report to stand for it."""
    try:
        yield
    except GpuopsError as error:
        from gpuops.reporting.files import void_reports

        void_reports(error, named_reports(flags, Path.cwd(), has_suite=is_a_job))
        raise


def refuse_unknown_flags(arguments: Iterable[str], known: Iterable[str]) -> None:
    """They arrive among the arguments, so that they void old reports too."""
    for name in (word.partition("=")[0] for word in arguments if word.startswith("-")):
        raise UsageError(f"there is no option {name!r}; {suggestion(name, known)}")


def own_command() -> list[str]:
    """The words that start this very installation, which need not be on the PATH."""
    script = Path(sys.argv[0])
    if script.name != "gpuops":
        return [sys.executable, "-m", "gpuops"]
    found = shutil.which("gpuops")
    return ["gpuops" if found and script.resolve() == Path(found).resolve() else str(script)]
