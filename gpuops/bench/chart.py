"""A benchmark as a picture."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.bench.results import Benchmark, Counters, Measurement
from gpuops.reporting.plot import save_picture

MAX_CASES = 200
_LIBRARIES = {"cupy": "CuPy", "torch": "PyTorch"}
_COUNTS: dict[str, tuple[Callable[[Counters], float], float]] = {  # with the target
    "narrowest access (bytes)": (lambda counts: counts.access_bytes, 16),
    "sector efficiency (%)": (lambda counts: 100 * counts.sector_efficiency, 95),
    "reads of an input": (lambda counts: counts.reads, 1),
    "ways of the worst conflict": (lambda counts: counts.conflict_ways, 2),
}


def write_chart(path: Path, benchmark: Benchmark) -> None:
    from matplotlib.figure import Figure

    cases, is_timed = benchmark.cases, benchmark.kind == "times"
    height = 1.6 + len(cases) * (0.36 if is_timed else 0.2)
    figure = Figure(figsize=(11, height), layout="constrained")
    figure.suptitle(
        f"Times on {benchmark.device}" if is_timed else "Counts, not times: no GPU was used",
        parse_math=False,
    )
    panels = figure.subplots(1, 1 if is_timed else len(_COUNTS), sharey=True, squeeze=False)[0]
    if is_timed:
        _draw_times(panels[0], cases)
    else:
        for axes, (label, (counter, target)) in zip(panels, _COUNTS.items(), strict=True):
            values = [counter(case.counts) if case.counts else 0 for case in cases]
            axes.barh(range(len(cases)), values)
            axes.axvline(target, color="grey", linestyle="--")
            axes.set_xlabel(label)
    labels = [case.name + f" ({case.verdict})" * (case.verdict != "passed") for case in cases]
    panels[0].set_yticks(range(len(cases)), labels, fontsize="small", parse_math=False)
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    save_picture(path, figure)


def _draw_times(axes: Any, cases: list[Measurement]) -> None:
    def share(case: Measurement, name: str) -> float:
        timing = case.times and ({"own": case.times.own} | case.times.beside).get(name)
        if not (case.times and timing):
            return np.nan
        return 100 * case.times.beside["copy"].microseconds / timing.microseconds

    for position, (name, label) in enumerate({"own": "gpuops", **_LIBRARIES}.items()):
        shares = np.array([share(case, name) for case in cases])
        if not np.isnan(shares).all():
            axes.barh(np.arange(len(cases)) + (position - 1) * 0.27, shares, 0.27, label=label)
    axes.axvline(100, color="grey", linestyle="--", label="a copy")
    axes.set_xlabel("share of copy bandwidth (%)")
    axes.figure.legend(loc="outside lower center", ncols=4)
