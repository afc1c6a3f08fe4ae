"""Measures the operators on a GPU, beside a device copy, CuPy and PyTorch.

    python -m benchmarks.bandwidth results.json [--match TEXT]

docs/performance.md has the method and the figures.
"""

import argparse
import json
import math
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

import gpuops
from gpuops import Tensor
from gpuops.catalog import REGISTRY
from gpuops.compiler.toolchain import toolchain
from gpuops.core.kernel import recording
from gpuops.core.reference import expectations
from gpuops.core.spec import Shape
from gpuops.numerics.dtypes import Array
from gpuops.validation.compare import compare

SCHEMA = 1
OPERAND_BYTES = 1 << 29  # ten times an H100's L2
WIDTH = 8192
WARM_UPS, REPEATS, HOST_CALLS = 5, 30, 200
WINDOWS, WINDOW = 8, 8192  # the sample that is checked: how many runs, of how many elements

torch: Any = import_module("torch") if find_spec("torch") else None

Run = Callable[[], object]
Record = dict[str, Any]


class View(NamedTuple):
    shape: Shape
    offset: int = 0
    transposed: bool = False  # in the last two axes
    dtype: str | None = None  # if not the row's

    def of(self, flat: Any) -> Any:
        part = flat[self.offset : self.offset + math.prod(self.shape)]
        if not self.transposed:
            return part.reshape(self.shape)
        return part.reshape(*self.shape[:-2], *self.shape[:-3:-1]).swapaxes(-1, -2)


class Row(NamedTuple):
    operator: str
    dtype: str
    layout: str
    inputs: tuple[View, ...]

    @property
    def name(self) -> str:
        return f"{self.operator}/{self.dtype}/{self.layout}"


def rows() -> Iterator[Row]:
    for dtype in ("int8", "float16", "float32", "float64"):
        count = OPERAND_BYTES // np.dtype(dtype).itemsize
        height = count // WIDTH
        full, odd = View((height, WIDTH)), View((height - 1, WIDTH - 1))
        for layout, inputs in {
            "contiguous": (full, full),
            "row": (full, View((WIDTH,))),
            "column": (full, View((height, 1))),
            "scalar": (full, View(())),
            "offset": (full._replace(offset=1),) * 2,
            "odd-row": (odd, View((WIDTH - 1,))),
            "transposed": (full, full._replace(transposed=True)),
            "odd-transposed": (odd, odd._replace(transposed=True)),
        }.items():
            yield Row("add", dtype, layout, inputs)
        if dtype in ("float16", "float32"):
            yield Row("exp", dtype, "contiguous", (full,))
            yield Row("divide", dtype, "contiguous", (full, full))
            yield Row("select", dtype, "contiguous", (full._replace(dtype="bool"), full, full))
            for width in (128, 512, 1024, 4096, 32768):
                yield Row("cos_sim", dtype, str(width), (View((count // width, width)),) * 2)


@cache
def random_data(dtype: str, position: int) -> tuple[Array, Any]:
    """The same values on the host and the GPU. Their period is a prime, so no two rows agree."""
    values: Array = np.random.default_rng(position).uniform(1, 5, 1_000_003)
    values = values > 3 if dtype == "bool" else values * 25 if dtype == "int8" else values
    host = np.resize(values.astype(dtype), OPERAND_BYTES // np.dtype(dtype).itemsize + 1)
    return host, cupy.asarray(host)


class Problem:
    """A row's arrays, on the host and on the GPU."""

    def __init__(self, row: Row) -> None:
        self.op = gpuops.create(row.operator)
        data = [random_data(each.dtype or row.dtype, i) for i, each in enumerate(row.inputs)]
        self.hosts = [view.of(host) for view, (host, _) in zip(row.inputs, data, strict=True)]
        self.inputs = [view.of(gpu) for view, (_, gpu) in zip(row.inputs, data, strict=True)]
        (spec,) = self.op.infer(*(gpuops.TensorSpec(x.shape, x.dtype) for x in self.hosts))
        self.out = cupy.empty(spec.shape, spec.dtype)
        self.bytes: int = sum(each.nbytes for each in (*self.inputs, self.out))

    def configure(self) -> Run:
        *inputs, out = map(Tensor.from_cupy, (*self.inputs, self.out))
        return self.op.configure(*inputs, out=out).run

    def check(self, run: Run) -> None:
        """Compares runs of the output, the first and the last among them, with the reference."""
        out = self.out
        out.data.memset(0xFF, out.nbytes)
        run()
        reduced = self.hosts[0].shape[out.ndim :]
        length = max(WINDOW // math.prod(reduced), 1)
        starts = np.linspace(0, out.size - length, WINDOWS, dtype=np.int64).tolist()
        actual = np.concatenate([out.reshape(-1)[at : at + length].get() for at in starts])
        index = np.unravel_index(np.add.outer(starts, np.arange(length)).ravel(), out.shape)
        inputs = [np.broadcast_to(each, out.shape + reduced)[index] for each in self.hosts]
        (expected,) = expectations(REGISTRY.find(self.op.name), self.op.attrs, inputs)
        if not (comparison := compare(actual, expected)).ok:
            raise gpuops.ValidationError(comparison.explain("sample", {}))

    def rivals(self) -> dict[str, Run]:
        """Each writes into the same output, where its function takes one."""
        name, found = self.op.name, dict[str, Run]()
        if name == "select":
            found["cupy"] = partial(cupy.where, *self.inputs)
        elif name != "cos_sim":
            found["cupy"] = partial(getattr(cupy, name), *self.inputs, out=self.out)
        if torch:
            *inputs, out = map(torch.from_dlpack, (*self.inputs, self.out))
            if name == "cos_sim":
                found["torch"] = partial(torch.cosine_similarity, *inputs, dim=-1)
            else:
                function = torch.where if name == "select" else getattr(torch, name)
                found["torch"] = partial(function, *inputs, out=out)
        return found


def summary(microseconds: list[float]) -> Record:
    low, median, high = np.percentile(microseconds, [25, 50, 75]).tolist()
    return {"median_us": round(median, 2), "spread": round((high - low) / median, 4)}


def device_time(run: Run, moved: int) -> Record:
    """The warm-up is still running when the first event is queued, so no time is the host's."""
    events = [cupy.cuda.Event() for _ in range(REPEATS + 1)]
    for _ in range(WARM_UPS):
        run()
    events[0].record()
    for event in events[1:]:
        run()
        event.record()
    events[-1].synchronize()
    timing = summary([1e3 * cupy.cuda.get_elapsed_time(*pair) for pair in pairwise(events)])
    return timing | {"gb_per_s": round(moved / timing["median_us"] / 1e3, 1)}


def host_time(run: Run) -> Record:
    """A batch is too short to fill the GPU's queue, so no call waits."""
    batches = []
    for _ in range(WARM_UPS + REPEATS):
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            run()
        batches.append(1e6 * (time.perf_counter() - start) / HOST_CALLS)
    return summary(batches[WARM_UPS:])


def measure_copy() -> Record:
    source, target = random_data("int8", 0)[1], cupy.empty(OPERAND_BYTES, "int8")
    run = partial(target.data.copy_from_device_async, source.data, OPERAND_BYTES)
    return device_time(run, 2 * OPERAND_BYTES)


def measure_row(row: Row) -> Record:
    problem = Problem(row)
    with recording() as launches:
        run = problem.configure()
    problem.check(run)
    runs = {"gpuops": run, **problem.rivals()}
    return {
        "kernel": launches[0].name,
        "shapes": [each.shape for each in row.inputs],
        "bytes": problem.bytes,
        "copy": measure_copy(),
        **{name: device_time(each, problem.bytes) for name, each in runs.items()},
    }


def measure_host() -> Record:
    problem = Problem(Row("add", "float32", "contiguous", (View((1024,)),) * 2))
    with recording() as launches:
        run = problem.configure()
    (launch,) = launches
    module: Any = launch.module
    raw = cupy.RawModule(path=str(module.path)).get_function(launch.name)
    runs: dict[str, Run] = {
        "RawKernel": partial(raw, launch.grid, launch.block, tuple(launch.scalars())),
        "plan.run": run,
        "ops.add": partial(gpuops.ops.add, *problem.inputs, out=problem.out),
        **{f"{name}.add": each for name, each in problem.rivals().items()},
    }
    return {name: host_time(each) for name, each in runs.items()}


def environment() -> Record:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return {
        "card": cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode(),
        "driver": subprocess.check_output(query, text=True).split()[0],
        "nvrtc": toolchain().version,
        "cupy": cupy.__version__,
        "torch": torch and str(torch.__version__),
        "gpuops": gpuops.__version__,
    }


def describe(result: Record) -> str:
    if "error" in result:
        return f"FAILED: {result['error']}"
    own = result["gpuops"]
    ratio = {
        name: own["gb_per_s"] / result[name]["gb_per_s"]
        for name in ("copy", "cupy", "torch")
        if name in result
    }
    rivals = (f"{ratio[name]:6.2f}x" if name in ratio else " " * 7 for name in ("cupy", "torch"))
    return f"{own['gb_per_s']:6.0f} {own['spread']:6.1%} {ratio['copy']:7.1%} {' '.join(rivals)}"


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures the operators on a GPU.")
    parser.add_argument("json", type=Path, help="where the results go")
    parser.add_argument("--match", default="", help="only the rows whose names hold this text")
    options = parser.parse_args()

    results: dict[str, Record] = {}
    report = {"schema": SCHEMA, "environment": environment(), "rows": results}
    print(f"{'':28}   GB/s spread of copy    CuPy PyTorch")
    try:
        for row in (each for each in rows() if options.match in each.name):
            try:
                results[row.name] = measure_row(row)
            except (gpuops.GpuopsError, RuntimeError) as error:
                results[row.name] = {"error": str(error)}
            print(f"{row.name:28} {describe(results[row.name])}", flush=True)
        report["host"] = host = measure_host()
        for name, timing in host.items():
            print(f"{name:28} {timing['median_us']:6.1f} us of host time")
    finally:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(any("error" in each for each in results.values()))


if __name__ == "__main__":
    raise SystemExit(main())
