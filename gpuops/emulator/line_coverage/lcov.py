"""`--coverage FILE`: collects a run's counts, and writes them as an lcov tracefile."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuops.compiler.driver import probe_driver
from gpuops.emulator.line_coverage.counts import FileCounts, SourceCounts
from gpuops.emulator.line_coverage.spool import spooling
from gpuops.errors import UsageError, first_few
from gpuops.files import check_writable, save_file

_MAX_NAMES = 3


@contextmanager
def writing_lcov(
    file: str | os.PathLike[str] | None,
    device: str | None,
    say: Callable[[str], object],
    reports: Iterable[str | os.PathLike[str] | None] = (),
) -> Iterator[None]:
    """Does nothing without a file. An error before any launch leaves an older file as it was.

    The run's `reports` must go to other files.
    """
    if file is None:
        yield
        return
    if _is_a_gpu(device or "auto"):
        raise UsageError("a GPU counts no lines: for coverage, choose the device cpu")
    check_writable([Path(file), *reports])
    path, counts, has_ended = Path(file).absolute(), SourceCounts(with_uncalled=True), False
    try:
        with spooling(counts):
            yield
        has_ended = True
    finally:
        if has_ended or counts.files:
            say(f"coverage in {os.fspath(file)}: {_save(counts, path)}")


def _is_a_gpu(device: str) -> bool:
    driver = probe_driver() if device == "auto" else None
    return device.startswith("cuda") or bool(driver and driver.devices)


def _save(counts: SourceCounts, path: Path) -> str:
    """Returns a summary."""
    copies, files = path.with_name(f"{path.name}.sources"), {}
    for name, own in counts.files.items():
        if name in counts.unsaved:
            save_file(copies / name, counts.unsaved[name].encode(errors="replace"))
        files[copies / name] = own  # which is the name itself, if that is a file's
    gone = [file for file in files if not file.is_file()]  # genhtml would stop at one
    files = {file: files[file] for file in sorted(files.keys() - gone)}
    records = (f"{line}\n" for file, own in files.items() for line in _record(file, own))
    save_file(path, os.fsencode("".join(records)))

    lines = [count for own in files.values() for count in own.lines.values()]
    branches = [count for own in files.values() for count in own.branches.values()]
    parts = [f"{_share(lines)} lines and {_share(branches)} branches"]
    if not (counts.files or counts.unplaced):
        parts = ["it is empty, since no kernel ran on the CPU device"]
    parts += [f"no source was found for {_listed(counts.unplaced)}"] * bool(counts.unplaced)
    parts += [f"left out since deleted: {_listed([file.name for file in gone])}"] * bool(gone)
    return "; ".join(parts)


def _record(file: Path, counts: FileCounts) -> Iterator[str]:
    yield from ("TN:", f"SF:{file}")
    uses = Counter(name for _, name in counts.functions)
    functions = [
        (line, name.replace(",", "_") + f":{line}" * (uses[name] > 1), count)
        for (line, name), count in sorted(counts.functions.items())
    ]
    yield from (f"FN:{line},{name}" for line, name, _ in functions)
    yield from (f"FNDA:{count},{name}" for _, name, count in functions)
    yield from _totals("FN", counts.functions.values())
    for (line, kind, way), count in sorted(counts.branches.items()):
        was_tested = count or counts.branches[line, kind, 1 - way]
        yield f"BRDA:{line},{kind},{way},{count if was_tested else '-'}"
    yield from _totals("BR", counts.branches.values())
    yield from (f"DA:{line},{count}" for line, count in sorted(counts.lines.items()))
    yield from _totals("L", counts.lines.values())
    yield "end_of_record"


def _totals(prefix: str, counts: Collection[int]) -> tuple[str, str]:
    return f"{prefix}F:{len(counts)}", f"{prefix}H:{sum(map(bool, counts))}"


def _share(counts: Collection[int]) -> str:
    return f"{sum(map(bool, counts)):,} of {len(counts):,}"


def _listed(names: Collection[str]) -> str:
    return first_few(sorted(names), _MAX_NAMES)
