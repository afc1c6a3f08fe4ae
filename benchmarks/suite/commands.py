"""Figures of whole commands, start-up included."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.suite.rows import MB, Row

_ROOT = Path(__file__).parents[2]
_VALIDATE = ("gpuops", "validate", "--device", "cpu")


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of its largest process


def _run(scratch: Path, *arguments: str, cache: str = "cache", cwd: Path | None = None) -> _Cost:
    """`python -m ...`, with bytecode as an installed package has it."""
    variables = {
        "GPUOPS_CACHE_DIR": str(scratch / cache),
        "PYTHONPATH": str(_ROOT),
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command, start = [sys.executable, "-m", *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=cwd or scratch, env=os.environ | variables, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-4000:]}")
    return _Cost(seconds, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)


def _best(scratch: Path, *arguments: str) -> float:
    """Of five runs, after one that fills the caches."""
    return min([_run(scratch, *arguments).seconds for _ in range(6)][1:])


def quick_tier(scratch: Path) -> Iterator[Row]:
    _run(scratch, *_VALIDATE, "-n", "2", "erf")  # for the bytecode
    peak = 0
    for state, target in (("empty cache", 300), ("warm", 75)):
        cost = _run(scratch, *_VALIDATE, "-n", "2", cache="quick")
        result = f"{cost.seconds:.0f} s ({cost.cpu_seconds:.0f} s of CPU)"
        yield Row(f"Quick tier, `-n 2`, {state}", f"{target} s", result, cost.seconds <= target)
        peak = max(peak, cost.peak_bytes)
    yield Row("Quick tier, the largest process", "under 1 GB", f"{peak / MB:.0f} MB", peak < 1e9)


def full_tier(scratch: Path) -> Iterator[Row]:
    cost = _run(scratch, *_VALIDATE, "-n", "2", "--tier", "full", cache="full")
    result = f"{_in_minutes(cost)}, and {cost.peak_bytes / MB:,.0f} MB in the largest process"
    yield Row("Full tier, `-n 2`, empty cache", "none", result)


def tests(scratch: Path) -> Iterator[Row]:
    cost = _run(scratch, "pytest", "-n", "auto", cache="tests", cwd=_ROOT)
    work = "The README's `pytest -n auto`, empty cache"
    yield Row(work, "12 minutes", _in_minutes(cost), cost.seconds <= 12 * 60)


def _in_minutes(cost: _Cost) -> str:
    return f"{cost.seconds / 60:.1f} minutes ({cost.cpu_seconds / 60:.1f} of CPU)"


def one_operator(scratch: Path) -> Iterator[Row]:
    for name in ("add", "softmax"):
        seconds = _best(scratch, *_VALIDATE, name)
        yield Row(f"`gpuops validate {name}`, warm", "3 s", f"{seconds:.1f} s", seconds <= 3)


def line_coverage(scratch: Path) -> Iterator[Row]:
    command = *_VALIDATE, "gelu", "softmax", "conv2d", "--dtype", "float32"
    _run(scratch, *_VALIDATE, "signbit", "--dtype", "float32", cache="runtime")
    ratios: dict[str, list[float]] = {"no kernel cached": [], "warm": []}
    for _ in range(3):  # in turns, so that a change in the machine's speed meets both alike
        caches = {"plain": (), "counted": ("--coverage", "lcov.info")}
        for cache in caches:
            shutil.rmtree(scratch / cache, ignore_errors=True)
            shutil.copytree(scratch / "runtime", scratch / cache)
        for found in ratios.values():
            plain, counted = (_run(scratch, *command, *caches[at], cache=at) for at in caches)
            found.append(counted.cpu_seconds / plain.cpu_seconds)
    for state, found in ratios.items():
        more = statistics.median(found) - 1
        yield Row(f"The cost of `--coverage`, {state}", "33%", f"{more:.0%}", more <= 1 / 3)


def help_text(scratch: Path) -> Iterator[Row]:
    seconds = _best(scratch, "gpuops", "--help")
    yield Row("`gpuops --help`", "0.3 s", f"{seconds:.2f} s", seconds <= 0.3)


def plugin(scratch: Path) -> Iterator[Row]:
    (scratch / "test_unrelated.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    bare = ("pytest", "--disable-plugin-autoload", "test_unrelated.py")
    # In turns, so that a change in the machine's speed meets both alike.
    turns = [
        [_run(scratch, *bare, *more).cpu_seconds for more in ((), ("-p", "gpuops.pytest_plugin"))]
        for _ in range(40)
    ]
    added = 1e3 * statistics.median(loaded - without for without, loaded in turns)
    yield Row("The plugin, in an unrelated pytest run", "20 ms", f"{added:.0f} ms", added <= 20)
