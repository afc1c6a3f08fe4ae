"""`gpuops check`: one file's kernels as the flags give them, or else a project's as a job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuops.cli.job import own_command, refuse_unknown_flags, run_job, voiding_reports
from gpuops.errors import UsageError
from gpuops.jobs import ENTRY_POINTS
from gpuops.jobs.kernels.entry import KernelEntry, flag_of
from gpuops.jobs.settings import Settings, read_project, resolve

_OF_A_KERNEL = {field.name for field in fields(KernelEntry)} - {"timeout"}
_FOR_ALL_TABLES = ("warnings_as_errors", "save", "replay")
_ONLY_FOR_A_JOB = (
    "repeat",
    "shard",
    "last-failed",
    "list",
    "skip",
    "xfail",
    "workers",
    "exitfirst",
)


def check(arguments: Sequence[str], given: Mapping[str, Any], known: Iterable[str]) -> int:
    """Takes the flags that were given, by their parameters' names, and the spellings of all."""
    own = {name: value for name, value in given.items() if name in _OF_A_KERNEL}
    flags = {name.replace("_", "-"): value for name, value in given.items() if name not in own}
    is_a_job = own.keys().isdisjoint(("reference", "like"))
    with voiding_reports(flags, is_a_job):
        refuse_unknown_flags(arguments, known)
        if is_a_job:
            settings = _job_settings(arguments, own, flags)
        else:
            entry = _entry(arguments, own, flags)
    if is_a_job:
        return run_job(settings)
    from gpuops.cli.check_file import check_file

    return check_file(entry, flags)


def _entry(files: Sequence[str], own: Mapping[str, Any], flags: Mapping[str, Any]) -> KernelEntry:
    for key in (key for key in _ONLY_FOR_A_JOB if key in flags):
        raise UsageError(f"--{key} is for the kernels in pyproject.toml, and not for one file")
    if len(files) != 1:
        raise UsageError(f"with a reference, check takes one file, and not {len(files)}")
    return KernelEntry(file=files[0], **own)


def _job_settings(
    names: Sequence[str], own: Mapping[str, Any], flags: Mapping[str, Any]
) -> Settings:
    from gpuops.jobs.kernels.plan import select_entries
    from gpuops.jobs.kernels.tables import read_tables

    for name in (name for name in own if name not in _FOR_ALL_TABLES):
        raise UsageError(
            f"{flag_of(name)} goes with a file and --reference, or in a kernel's table"
        )
    settings = resolve({**flags, "case": list(names) or None}, Path.cwd())
    has_own_operators = bool(settings.load or metadata.entry_points(group=ENTRY_POINTS))
    if not (entries := read_tables(read_project(Path.cwd()), has_own_operators)):
        raise UsageError(
            "give a file and --reference, or list kernels as [[tool.gpuops.kernel]] tables in "
            "pyproject.toml"
        )
    if len(select_entries(entries, names)) > 1 and "replay" in own:
        raise UsageError("--replay has the inputs of one kernel, so name that one")
    changes = {**own, "timeout": None} if "timeout" in flags else own
    entries = [replace(entry, **changes) for entry in entries]
    if "save" in own:
        entries = [replace(entry, save=str(Path(own["save"], entry.name))) for entry in entries]
    # A rerun command needs these too.
    kept = KernelEntry(**{name: value for name, value in own.items() if name != "save"}).flags()
    return replace(
        settings,
        operator=(),
        dtype=(),
        using=None,
        case=tuple(names),
        kernels=tuple(entry.packed() for entry in entries),
        is_job=True,
        command=(*own_command(), "check", *kept),
    )
