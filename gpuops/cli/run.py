"""`gpuops run`: runs a Python program with its kernels on the CPU device.

The program gets an interpreter of its own. So it starts and ends just as under `python`, and
neither `os._exit` nor a crash takes the verdict with it.
"""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from gpuops.cli.program_record import ProgramRecord
from gpuops.devices.discovery import get_device
from gpuops.emulator.line_coverage.lcov import writing_lcov
from gpuops.errors import GpuopsError, UsageError
from gpuops.frontends.processes import covering_children
from gpuops.frontends.session import emulating_device
from gpuops.frontends.verdict import exit_status, heading, summary
from gpuops.frontends.waivers import Waiver
from gpuops.jobs.settings import resolve
from gpuops.reporting.files import void_reports
from gpuops.reporting.phrases import printable

_PR_SET_PDEATHSIG = 1


def run_program(
    program: str,
    arguments: Sequence[str],
    is_module: bool,
    device: str | None,
    waive: list[str],
    reports: Mapping[str, Path | None],
    coverage: Path | None,
) -> int:
    counting, notes = ExitStack(), list[str]()
    try:
        settings = resolve({"device": device, "waive": waive}, Path.cwd(), has_suite=False)
        name = emulating_device(settings.device, is_chosen=device is not None)
        waivers = [Waiver(*fields) for fields in settings.waive]
        if not (is_module or program == "-" or Path(program).exists()):
            raise UsageError(
                f"there is no file {program!r}; to run a module, put -m before its name"
            )
        flags = ["--device", name] * (name != "cpu") + [f"--waive={text}" for text in waive]
        command = ["gpuops", "run", *flags, *["-m"] * is_module, program, *arguments]
        record = ProgramRecord(program, command, get_device(name), reports)
        counting.enter_context(writing_lcov(coverage, name, notes.append, reports.values()))
    except GpuopsError as error:
        void_reports(error, reports)
        raise
    _say(heading(get_device(name)))
    with counting, covering_children(name, waivers) as journal:
        status = _wait_for([sys.executable, "-m" if is_module else "--", program, *arguments])
        journal.read_on()
    if status < 0:
        _say([f"gpuops: the program was ended by a signal: {signal.strsignal(-status)}"])
        status = 128 - status
    *lines, verdict = summary(journal, waivers)
    lines += [f"gpuops: {note}" for note in notes]
    _say([*lines, verdict + f"; the program's own status was {status}" * bool(status)])
    record.finish(journal, waivers, status)
    return exit_status(journal, status)


def _wait_for(command: list[str]) -> int:
    with subprocess.Popen(command, close_fds=False, preexec_fn=_die_with_parent) as child:
        handlers = {
            signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),  # a terminal tells both
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
        }
        try:
            return child.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _say(lines: list[str]) -> None:
    """Standard output is the program's alone."""
    for line in "\n".join(lines).split("\n"):
        print(printable(line), file=sys.stderr, flush=True)
