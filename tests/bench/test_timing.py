"""The path that a GPU takes, with the CPU device, a stand-in clock and stand-in peers."""

import contextlib
import itertools
import json
import shutil
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import gpuops
from gpuops.bench import staging, timing, workloads
from gpuops.bench.peers.arrays import array_function
from gpuops.bench.peers.gpu import HOLD
from gpuops.catalog import REGISTRY
from gpuops.core.kernel import source_of
from gpuops.devices.discovery import get_device
from gpuops.emulator.module import LoadedProgram
from gpuops.errors import DeviceError, KernelFault, TimeLimit
from tests.helpers import builds_for_sm_90

NEGATIVE = ["negative", "--dtype", "float32"]


class StandIn:
    """Each piece of work moves a clock on by its cost in microseconds."""

    l2_bytes = 1 << 10

    def __init__(self):
        self.now, self.log, self.versions, self.clocks = (
            0,
            [],
            {"cupy": "0"},
            itertools.repeat(1980),
        )
        self.costs = {"own": [100], "copy": [96], "cupy": [250], "torch": [90], "flush": [7]}
        self.costs |= {"bare": [90], "hold": [1e4]}

    def spend(self, name):
        costs = self.costs[name]
        self.now += costs[0]
        costs.append(costs.pop(0))
        self.log.append(name)

    def hold(self, microseconds):
        self.spend("hold")

    def megahertz(self):
        return next(self.clocks)

    def flush_l2(self):
        self.spend("flush")

    def mark(self):
        return self.now

    def elapsed(self, start, stop):
        return stop - start

    def copier(self, size):
        self.copied = size
        return partial(self.spend, "copy")

    def peers(self, case, inputs):
        return {name: partial(self.spend, name) for name in ("cupy", "torch")}

    def bare(self, launch):
        return partial(self.spend, "bare")

    def as_array(self, tensor):
        return tensor

    def synchronize(self):
        pass

    release = synchronize


@pytest.fixture
def gpu(monkeypatch):
    gpu, launch = StandIn(), LoadedProgram.launch

    def timed_launch(*arguments):
        gpu.spend("own")
        launch(*arguments)

    monkeypatch.setattr(LoadedProgram, "launch", timed_launch)
    monkeypatch.setattr(import_module("gpuops.cli.bench"), "open_gpu", lambda device: gpu)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: gpu.now / 1e6))
    monkeypatch.setattr(timing, "_HOST_CALLS", 2)
    monkeypatch.setattr(workloads, "TIMED_BYTES", 80 << 12)
    monkeypatch.setattr(staging, "_SAMPLE_ELEMENTS", 3 << 10)
    return gpu


def test_bandwidth_ratios_targets_and_host_time(gpu, bench, tmp_path):
    ran = bench("add", "--dtype", "float32", "--plot", "chart.svg")
    assert (ran.status, ran.saved["kind"], ran.saved["is_complete"]) == (0, "times", True)
    assert ran.row("add/float32/contiguous") == ["100.0", "0.0%", "10", "96.0%", "2.50x", "0.90x"]
    assert gpu.copied == 3 * 80 * 1023 * 4 // 2
    assert "flush" not in gpu.log
    assert {
        each["target"]: (len(each["met"]), len(each["missed"])) for each in ran.saved["targets"]
    } == {
        "light elementwise: 95% of copy bandwidth": (4, 0),
        "light elementwise: never behind CuPy": (4, 0),
        "light elementwise: never behind PyTorch": (0, 4),
        "broadcast and transposed: 85% of copy bandwidth": (4, 0),
        "broadcast and transposed: 1.5x PyTorch": (0, 4),
        "host time: plan.run() within 1.2x of a bare RawKernel": (1, 0),
        "host time: ops.add no slower than cupy.add": (1, 0),
    }
    assert ran.row("RawKernel") == ["90.00", "0.0%"]
    assert ran.row("light elementwise: never behind PyTorch")[:3] == ["MISSED", "in", "4"]
    assert "share of copy bandwidth" in (tmp_path / "chart.svg").read_text()


def test_warm_ups_and_flushes_are_not_timed(gpu):
    gpu.costs["copy"] = [9000] * 6 + [10, 20, 30] * 10
    result = timing.device_time(gpu, gpu.copier(0), bytes_moved=gpu.l2_bytes)
    assert (result.microseconds, result.spread) == (20, 1)
    assert gpu.log == ["copy", "hold", *["flush", "copy"] * 35, "hold"]


def test_a_peer_that_cannot_run_leaves_its_target_unmeasured(gpu, bench):
    del gpu.costs["torch"]
    ran = bench(*NEGATIVE)
    assert ran.status == 0
    assert "torch did not run: KeyError" in ran.text
    assert ran.row("light elementwise: never behind PyTorch") == ["not", "measured"]


def test_noise_and_throttling_are_noted(gpu, bench):
    gpu.costs["own"], gpu.clocks = [100, 120], iter([1980, 1200])
    ran = bench(*NEGATIVE, "--dtype", "float64")
    assert "negative/float32/contiguous: its times are noisy" in ran.text
    assert "negative/float64/contiguous: the GPU ran at 1200 of 1980 MHz" in ran.text


@pytest.mark.parametrize(("costs", "status"), [([102], 0), ([104], 1), ([105, 115], 0), ([50], 0)])
def test_a_regression_must_exceed_the_noise(costs, status, gpu, bench):
    bench(*NEGATIVE, save="old.json")
    gpu.costs["own"] = costs
    ran = bench(*NEGATIVE, "--baseline", "old.json")
    assert (ran.status, "REGRESSION" in ran.text) == (status, bool(status))


def test_times_from_another_gpu_are_refused(gpu, bench, monkeypatch):
    bench(*NEGATIVE, save="old.json")
    monkeypatch.setattr(get_device("cpu"), "description", "another")
    ran = bench(*NEGATIVE, "--baseline", "old.json")
    assert ran.status == 2
    assert "and this is another" in ran.text


def test_an_interrupted_run_keeps_its_cases(gpu, bench):
    def clocks():
        yield 1980
        raise KeyboardInterrupt

    gpu.clocks = clocks()
    ran = bench(*NEGATIVE, "--dtype", "float64")
    assert (ran.status, ran.saved["is_complete"], len(ran.saved["cases"])) == (130, False, 1)


def test_host_times_are_saved_first_and_then_each_case_as_it_ends(gpu, bench, tmp_path):
    on_disk = []

    def read_the_file():
        saved = json.loads((tmp_path / "out.json").read_text())
        verdicts = [case["verdict"] for case in saved["cases"]]
        on_disk.append((len(saved["host"]), len(verdicts), verdicts[-1], saved["is_complete"]))

    gpu.release = read_the_file  # as each case starts
    ran = bench("add", "--dtype", "float32")
    assert (ran.status, ran.saved["is_complete"]) == (0, True)
    assert on_disk == [(5, done + 1, "blocked", False) for done in range(8)]


@pytest.mark.parametrize(("error", "status"), [(KernelFault, 1), (DeviceError, 3), (TimeLimit, 1)])
def test_trouble_with_host_times_fails_the_run_and_spares_the_cases(error, status, gpu, bench):
    def bare(launch):
        raise error("trouble")

    gpu.bare = bare
    ran = bench("add", "--dtype", "float32")
    assert (ran.status, "add/float32/host\n  " in ran.text) == (status, True)
    assert [case["verdict"] for case in ran.saved["cases"][1:]] == ["passed"] * 8


def test_a_file_that_cannot_be_written_costs_no_table(gpu, bench, tmp_path):
    def put_a_file_in_the_folders_place():
        shutil.rmtree(tmp_path / "folder", ignore_errors=True)
        (tmp_path / "folder").touch()

    gpu.release = put_a_file_in_the_folders_place
    ran = bench(*NEGATIVE, "--dtype", "float64", save="folder/out.json")
    assert (ran.status, "cannot write" in ran.text) == (2, True)
    assert ran.row("negative/float64/contiguous")[0] == "100.0"


def test_a_fault_that_cupy_meets_first_fails_its_own_case_only(gpu, bench, monkeypatch):
    errors = itertools.chain([KernelFault("illegal")], itertools.repeat(DeviceError("lost")))

    def synchronize(device=None):
        raise next(errors)

    def clocks():
        yield 1980
        monkeypatch.setattr(type(get_device("cpu")), "synchronize", synchronize)
        gpu.synchronize = synchronize
        raise RuntimeError("as CuPy would")

    gpu.clocks = clocks()
    ran = bench("add", "--dtype", "float32")
    first, second, *rest = ((e["verdict"], e["message"]) for e in ran.saved["cases"])
    assert (ran.status, first, second) == (1, ("passed", ""), ("failed", "illegal"))
    assert set(rest) == {("blocked", "lost")}


@pytest.mark.parametrize(("bad", "status"), [(-1, 0), (5000, 1), (81919, 1)])
def test_every_element_is_checked_at_full_size(bad, status, gpu, bench, tmp_path):
    (tmp_path / "k.cu").write_text(
        """__global__ void k(const float* x, float* out, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n && i != BAD) out[i] = -x[i];
        }"""
    )
    ran = bench("k.cu", "--reference", "numpy:negative", f"-DBAD={bad}")
    assert (ran.status, ran.saved["cases"][0]["times"] is None) == (status, bool(status))
    assert (f"The worst is out[{bad}]" in ran.text) == bool(status)


@pytest.mark.parametrize(("bad", "status"), [(-1, 0), (5000, 1)])
def test_a_kernel_with_a_signature_is_checked_and_timed_in_place(bad, status, gpu, bench, tmp_path):
    (tmp_path / "k.cu").write_text(
        """__global__ void k(float* x, float s, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n && i != BAD) x[i] *= s;
        }"""
    )
    flags = "--signature", "x[N], s -> x", "--shape", "8000", f"-DBAD={bad}"
    ran = bench("k.cu", "--reference", "numpy:multiply", *flags)
    (case,) = ran.saved["cases"]
    assert (ran.status, case["times"] is None) == (status, bool(status))
    assert case["bytes"] == 2 * 4 * 8000 * (not status)


def test_an_output_that_does_not_repeat_gets_the_whole_reference(gpu, bench, tmp_path):
    (tmp_path / "k.cu").write_text(
        """__global__ void k(const int* x, int* out, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = x[i] + i;
        }"""
    )
    (tmp_path / "ramp.py").write_text("import numpy\nramp = lambda x: x + numpy.arange(x.size)")
    assert bench("k.cu", "--reference", "ramp.py:ramp").status == 0


@pytest.mark.parametrize("is_wrong", [False, True])
def test_attention_is_judged_on_a_sample_that_repeats_along_every_axis(is_wrong):
    (workload,) = workloads.operator_workloads(REGISTRY.find("attention"))
    sample, problem = workload.at((1, 2, 3, 128, 9)), workload.at((2, 3, 7, 128, 9))
    staged = staging.Staged(problem, sample.draw(0), get_device("cpu"))
    run, (out,) = staged.run, staged.outputs

    def run_and_spoil():
        run()
        values = out.get()
        values[-1, -1, -1, -1] += is_wrong
        out.set(values)

    staged.run = run_and_spoil
    with pytest.raises(gpuops.ValidationError) if is_wrong else contextlib.nullcontext():
        staged.verify(sample, must_repeat=True)


@pytest.mark.parametrize("name", sorted(set(workloads.WITH_TARGETS) - {"attention"}))
def test_cupys_version_of_each_operator_computes_the_same(name):
    for workload in workloads.operator_workloads(REGISTRY.find(name), [np.dtype("float32")]):
        problem = workload.at((8, 8)[: len(workload.counted)])
        hosts, case = problem.draw(0), problem.case
        assert array_function(cupy, case)
        result = array_function(np, case)(*hosts)
        assert np.allclose(result, case.op.reference(*hosts), rtol=1e-4, atol=1e-4)


def test_the_kernel_that_holds_a_stream_builds():
    assert builds_for_sm_90(source_of(gpuops.Kernel.from_file(HOLD, "hold")))
