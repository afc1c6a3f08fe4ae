"""The steps that keep a check from ending CUDA for its process, on a stand-in for a GPU."""

import numpy as np
import pytest

import gpuops
from gpuops.checker.search import Search
from gpuops.devices.cpu import CpuBuffer, CpuDevice
from tests.checker.harness import flat, kinds
from tests.helpers import kernel

SMALL = {"shapes": [[(3,)], [(300,)]]}


class Array(gpuops.Tensor):
    """Stands for a CuPy array."""


class StandIn(CpuDevice):
    def __init__(self):
        super().__init__()
        self.name, self.alias, self.loaded = "cuda:0", "cuda:0", []

    def allocate(self, size):
        buffer = CpuBuffer(size)

        def view(start, shape, dtype, strides):
            array = Array(shape, dtype, device=self)
            array._place(buffer, start, strides)
            return array

        buffer.view = view
        return buffer

    def load(self, program):
        self.loaded.append(program)
        return super().load(program)


@pytest.fixture
def gpu():
    return StandIn()


def test_a_kernel_that_faults_under_the_sanitizer_is_never_launched(gpu):
    report = gpuops.check(flat("xs[i + 1]"), np.positive, device=gpu, **SMALL)
    assert (kinds(report), report.device) == (["out-of-bounds", "not-launched?"], "cpu")
    assert not gpu.loaded


def test_values_are_judged_on_the_gpu_and_huge_sizes_only_in_the_full_tier(gpu, monkeypatch):
    probed = []
    monkeypatch.setattr(Search, "_probe", lambda search, _: probed.append(search._subject.device))
    for tier in ("quick", "full"):
        report = gpuops.check(
            flat("fmaxf(x, 0)"), lambda x: x.clip(0), device=gpu, tier=tier, **SMALL
        )
        assert (kinds(report), report.device) == (["nan"], "cuda:0")
    assert [each.name for each in probed] == ["cpu", "cpu", "cuda:0"]


def test_a_launcher_that_needs_cupy_gets_it_and_stops_at_the_first_fault(gpu):
    launches = []

    def launch(x, out):
        if not isinstance(x, Array) or not isinstance(gpuops.empty(1, "int8"), Array):
            raise TypeError("not a CuPy array")
        launches.append(x.size)
        flat("xs[i + (n == 3)]")(x, out)

    report = gpuops.check(launch, np.positive, device=gpu, **SMALL)
    assert (kinds(report), launches) == (["out-of-bounds", "not-sanitized?"], [300, 3])


def test_what_the_cpu_device_cannot_run_goes_ahead_with_a_warning(gpu):
    def launch(x, out):
        flat("x" if isinstance(x, Array) else 'x; asm volatile("pmevent 1;")')(x, out)

    assert kinds(gpuops.check(launch, np.positive, device=gpu, **SMALL)) == ["not-sanitized?"]


def test_a_launcher_with_no_kernel_may_flush_subnormals():
    def launch(x, out):
        values = x.get()
        out.set(np.where(np.abs(values) < np.finfo("f4").tiny, np.copysign(0, values), values))

    assert gpuops.check(launch, np.positive, device="cpu", **SMALL).ok
    assert not gpuops.check(launch, np.positive, device="cpu", ftz=False, **SMALL).ok


def test_nor_is_a_kernel_launched_whose_first_run_never_ends(gpu, monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "100000")
    spin = flat("x; while (*(volatile float*)xs == *(volatile float*)xs) {}")
    report = gpuops.check(spin, np.positive, device=gpu, **SMALL)
    assert kinds(report) == ["endless", "not-launched?"]
    assert not gpu.loaded


def test_what_only_the_cpu_device_can_vary_is_reported_for_the_gpu(gpu):
    report = gpuops.check(flat("__logf(x)"), np.log, device=gpu, **SMALL)
    assert (kinds(report), report.device) == (["approximate?"], "cuda:0")
    last_wins = kernel("const float* x, float* out", "atomicExch(out, x[threadIdx.x]);")
    report = gpuops.check(
        lambda x, out: last_wins((1,), x.shape, (x, out)), lambda x: x[-1], device=gpu, **SMALL
    )
    assert (kinds(report), report.device) == (["order"], "cuda:0")
