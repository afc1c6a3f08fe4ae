"""Figures of large arrays, on the CPU device and on the host."""

import multiprocessing
import re
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.suite.rows import MB, Row, best_seconds
from gpuops import ops
from gpuops.catalog import REGISTRY
from gpuops.devices.discovery import get_device
from gpuops.emulator.module import LoadedProgram
from gpuops.emulator.options import sanitizing
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import FLOATS, bits
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.calling import upload
from gpuops.validation.case import Case
from gpuops.validation.cases import cases_for
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import TIERS

_LARGE, _COMPARED = 1 << 22, 16_000_000


def _randoms(size: int) -> Any:
    return np.random.default_rng(0).random((2, size), np.float32) + 1


def _rate_of_add() -> float:
    return _LARGE / best_seconds(partial(ops.add, *_randoms(_LARGE), device="cpu"))


def _rate_of_add_on_tensors() -> float:
    """A kernel may write to these, so the sanitizer records each read of them too."""
    x, y = (upload(values, get_device("cpu")) for values in _randoms(_LARGE))
    return _LARGE / best_seconds(partial(ops.add, x, y, out=ops.add(x, y)))


def cpu_device(_: Path) -> Iterator[Row]:
    rate, numpys = _rate_of_add(), _LARGE / best_seconds(partial(np.add, *_randoms(_LARGE)))
    result = f"{numpys / rate:.1f}x: {rate / 1e6:,.0f} million elements a second"
    yield Row("float32 `ops.add` on the CPU device", "5x NumPy's time", result, 5 * rate >= numpys)
    with sanitizing():
        rate = _rate_of_add()
    target, result = "100 million elements a second", f"{rate / 1e6:.0f} million"
    yield Row("The same, with the sanitizer", target, result, rate >= 1e8)
    for is_sanitized in (False, True):
        with sanitizing(is_sanitized):
            rate = _rate_of_add_on_tensors()
        work = f"The same on tensors, {'with' if is_sanitized else 'without'} the sanitizer"
        yield Row(work, "none", f"{rate / 1e6:.0f} million elements a second")


def _extra_bytes(function: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def comparison(_: Path) -> Iterator[Row]:
    expected = _randoms(_COMPARED)[0]
    for what, ulps in (("equal", 0), ("each 1 ULP off", 1)):
        actual = (bits(expected) + ulps).view(np.float32)
        ours = partial(compare, actual, Expectation(expected, Tolerance(ulp=2)))
        numpys = partial(np.testing.assert_allclose, actual, expected, rtol=1e-6)
        assert ours().ok
        own, other = best_seconds(ours), best_seconds(numpys)
        result = (
            f"{1e3 * own:.0f} ms and {_extra_bytes(ours) / MB:.1f} MB, "
            f"against {1e3 * other:.0f} ms and {_extra_bytes(numpys) / MB:.0f} MB"
        )
        work = f"Comparing 16 million float32 values, {what}"
        yield Row(work, "faster than `assert_allclose`; bounded memory", result, own < other)


def _case_of_exp(dtype: object, size: int) -> Case:
    cases = cases_for(REGISTRY.find("exp"), TIERS["quick"])
    return replace(next(case for case in cases if case.dtype == dtype), shapes=((size,),))


def _peak_bytes() -> int:
    """Unlike `getrusage`, it starts afresh in a new interpreter."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _cost_of_a_case(size: int) -> tuple[float, int]:
    small, case = (_case_of_exp(np.float32, count) for count in (1000, size))
    run_case(small, get_device("cpu"), seed=0)
    before, start = _peak_bytes(), time.perf_counter()
    run_case(case, get_device("cpu"), seed=0)
    return time.perf_counter() - start, _peak_bytes() - before


def scaling(_: Path) -> Iterator[Row]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        costs = pool.map(_cost_of_a_case, [1_000_000, 10_000_000] * 3, chunksize=1)
    times, sizes = np.min(costs[1::2], axis=0) / np.min(costs[::2], axis=0)
    result = f"{times:.1f}x the time, {sizes:.1f}x the memory"
    yield Row("Ten times the elements", "at most 12x", result, max(times, sizes) <= 12)


def _outside_launches(work: Callable[[], object]) -> float:
    """Both times come from one run, since a launch can take far longer than all the rest."""
    inside, launch = 0.0, LoadedProgram.launch

    def timed(*arguments: Any) -> None:
        nonlocal inside
        start = time.perf_counter()
        launch(*arguments)
        inside += time.perf_counter() - start

    with mock.patch.object(LoadedProgram, "launch", timed):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start - inside


def host(_: Path) -> Iterator[Row]:
    """All that a case does but its launch, which is what a GPU leaves."""
    figures = []
    for dtype in FLOATS:
        whole = partial(run_case, _case_of_exp(dtype, _LARGE), get_device("cpu"), seed=0)
        seconds = min(_outside_launches(whole) for _ in range(3))
        figures.append(f"{1e9 * seconds / _LARGE:.0f} ns in {dtype}")
    yield Row("The host's time for one element of `exp`", "none", ", ".join(figures))
