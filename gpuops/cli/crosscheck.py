"""`gpuops crosscheck`: compares the CPU device with a GPU, or with a record of one."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpuops import __version__
from gpuops.catalog import REGISTRY
from gpuops.cli.catalog import load_users_modules
from gpuops.cli.status import Status, describe_run
from gpuops.compiler.driver import driver_version
from gpuops.compiler.toolchain import toolchain
from gpuops.devices.discovery import get_device
from gpuops.emulator.targets import CPU_TARGETS
from gpuops.errors import DeviceError, KernelFault, UsageError
from gpuops.files import check_writable
from gpuops.jobs.case_workers import Job, run_in_workers
from gpuops.jobs.crosscheck_cases import CaseFilter
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.crosscheck import show_outcomes
from gpuops.reporting.phrases import counted, printable
from gpuops.reporting.terminal import ProgressBar, plain_console
from gpuops.validation.case import Case
from gpuops.validation.cases import cases_for
from gpuops.validation.crosscheck.matrices.cases import matrix_cases
from gpuops.validation.crosscheck.matrices.comparing import (
    compare_matrices_with_entry,
    compare_matrices_with_gpu,
)
from gpuops.validation.crosscheck.outcomes import Outcome, compare_with_entry, compare_with_gpu
from gpuops.validation.crosscheck.record import FORMAT, Entry, Record
from gpuops.validation.crosscheck.runs import cpu_like
from gpuops.validation.tiers import TIERS

Item = TypeVar("Item", str, Entry)  # a case's id, or what a record has of the case


class Workers(NamedTuple):
    processes: int
    timeout: int  # seconds for each case, or 0


def against_a_gpu(
    chosen: CaseFilter, device_name: str, seed_text: str, save: Path | None, workers: Workers
) -> Status:
    if device_name in (*CPU_TARGETS, "auto"):
        raise UsageError("crosscheck needs cuda or cuda:N; without a GPU, --replay a record")
    seed = parse_seed(seed_text)
    check_writable([save])
    load_users_modules(chosen.modules)
    gpu, ids = get_device(device_name), chosen.ids_in("quick")
    versions = {"gpuops": __version__, "nvrtc": toolchain().version}
    if driver := driver_version():
        versions["driver"] = "{}.{}".format(*driver)
    found: dict[str, Outcome] = {}

    def write_record() -> int:
        entries = [outcome.entry for outcome in _in_order(found, ids) if outcome.entry]
        if save and entries:
            FORMAT.write(save, Record(gpu.description, versions, seed, entries, cpu_like(gpu)))
        return len(entries)

    def finish() -> Status:
        flags = ["--device", gpu.name, "--seed", str(seed)]
        status = _conclude(_in_order(found, ids), chosen, flags)
        if save and (count := write_record()):
            print(f"saved {counted(count, 'case')} in {save}")
        return status

    heading = f"{describe_run(gpu)}\nagainst the CPU device, seed {seed}"
    job = _job(chosen, partial(_live, gpu.name, seed), gpu.name)
    try:
        with closing(_run(heading, job, ids, workers)) as batches:
            for outcomes in batches:
                found |= {outcome.id: outcome for outcome in outcomes}
                if any(outcome.entry for outcome in outcomes):
                    with suppress(UsageError):  # the last write reports it, after the findings
                        write_record()
    except (KeyboardInterrupt, DeviceError):  # time on a GPU is too costly to lose
        if found:
            finish()
            print("the run stopped early, and the other cases were not compared", flush=True)
        raise
    return finish()


def against_a_record(chosen: CaseFilter, path: Path, workers: Workers) -> Status:
    record = FORMAT.read(path, Record)
    load_users_modules(chosen.modules)
    entries = {entry.id: entry for entry in record.entries}
    if chosen.patterns or chosen.dtypes or chosen.ids:
        entries = {id: entries[id] for id in chosen.ids_in("full") if id in entries}
    versions = "".join(f", {name} {version}" for name, version in record.versions.items())
    heading = (
        f"{describe_run(get_device(record.cpu))}\n"
        f"against a record of {record.device}{versions}, seed {record.seed}"
    )
    job = _job(chosen, partial(_replay, record.seed, record.cpu), record.cpu)
    batches = _run(heading, job, list(entries.values()), workers)
    found = {outcome.id: outcome for outcomes in batches for outcome in outcomes}
    return _conclude(_in_order(found, entries), chosen, ["--replay", str(path)])


def _in_order(found: dict[str, Outcome], ids: Iterable[str]) -> list[Outcome]:
    return [found[id] for id in ids if id in found]


def _id_of(item: str | Entry) -> str:
    return item if isinstance(item, str) else item.id


def _group_of(id: str) -> str:
    """An operator and a dtype, whose cases share their kernels."""
    return " ".join(id.split("/")[:2])


def _job(
    chosen: CaseFilter,
    compare: Callable[[Sequence[Item]], Iterator[Outcome | None]],
    device_name: str,
) -> Job[Item, Outcome | None]:
    return Job(
        prepare=partial(_prepare, chosen.modules, device_name),
        run=compare,
        is_usable=partial(_is_usable, device_name),
        lost=_lost,
    )


def _prepare(modules: Sequence[str], device_name: str) -> None:
    load_users_modules(modules)
    get_device(device_name)


def _is_usable(device_name: str) -> bool:
    """A fault on a GPU ends CUDA for its process."""
    try:
        get_device(device_name).synchronize()
    except (DeviceError, KernelFault):
        return False
    return True


def _lost(item: str | Entry, reason: str) -> Outcome:
    return Outcome(_id_of(item), "blocked", reason)


def _live(device_name: str, seed: int, ids: Sequence[str]) -> Iterator[Outcome | None]:
    if ids[0] in matrix_cases():  # then all of the group are
        gpu = get_device(device_name)
        cpu = get_device(cpu_like(gpu))
        return (compare_matrices_with_gpu(matrix_cases()[id], cpu, gpu, seed) for id in ids)
    cases = (_cases_of(id.partition("/")[0])[id] for id in ids)
    return compare_with_gpu(cases, get_device(device_name), seed)


def _replay(seed: int, cpu: str, entries: Sequence[Entry]) -> Iterator[Outcome]:
    for entry in entries:
        if probe := matrix_cases().get(entry.id):
            yield compare_matrices_with_entry(probe, entry, get_device(cpu), seed)
        elif case := _cases_of(entry.id.partition("/")[0]).get(entry.id):
            yield compare_with_entry(case, entry, seed, cpu)
        else:
            yield Outcome(entry.id, "stale", "the case is gone, or its operator is not loaded")


@lru_cache(maxsize=1)
def _cases_of(name: str) -> dict[str, Case]:
    """A case cannot be sent to another process, but its id can."""
    if name not in REGISTRY.names():
        return {}
    return {case.id: case for case in cases_for(REGISTRY.find(name), TIERS["full"])}


def _run(
    heading: str, job: Job[Item, Outcome | None], items: Sequence[Item], workers: Workers
) -> Generator[list[Outcome], None, None]:
    """Yields outcomes as they come."""
    groups = defaultdict(list)
    for item in items:
        groups[_group_of(_id_of(item))].append(item)
    console = plain_console()
    console.print(printable(heading), style="bold")
    with (
        ProgressBar(console, in_logs=len(groups) > 10) as bar,
        closing(run_in_workers(job, groups.values(), *workers)) as batches,
    ):
        bar.start(len(items))
        for batch in batches:
            yield list(filter(None, batch))
            for outcome in batch:
                if outcome:
                    bar.label = printable(_group_of(outcome.id))
                bar.advance()


def _conclude(outcomes: Sequence[Outcome], chosen: CaseFilter, flags: list[str]) -> Status:
    loads = [word for module in chosen.modules for word in ("--load", module)]
    kinds = {outcome.kind for outcome in outcomes}
    show_outcomes(plain_console(), outcomes, ["gpuops", "crosscheck", *flags, *loads])
    if "unexplained" in kinds:
        return Status.WRONG
    return Status.ENVIRONMENT if "blocked" in kinds or kinds <= {"stale"} else Status.PASSED
