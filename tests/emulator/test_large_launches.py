"""Large launches run optimised and on several cores, with the results and faults of small ones."""

import signal
import threading

import numpy as np
import pytest

import gpuops
from gpuops.emulator import launch
from gpuops.emulator.codegen.jit import NativeKernel
from gpuops.emulator.options import LaunchLog, launching, sanitizing
from tests.helpers import kernel, on_device

BLOCKS, THREADS = 2048, 256
SIZE = BLOCKS * THREADS


@pytest.fixture(autouse=True)
def seen(monkeypatch):
    """Whether code was optimised, and which threads ran blocks, on a host with four cores."""
    seen = {"optimised": False, "threads": set()}
    optimised_address, run_blocks = NativeKernel.optimised_address, launch.Execution.run_blocks

    def optimise(*arguments):
        seen["optimised"] = True
        return optimised_address(*arguments)

    def run(*arguments):
        seen["threads"].add(threading.get_ident())
        return run_blocks(*arguments)

    monkeypatch.setattr(launch, "core_count", lambda: 4)
    monkeypatch.setattr(NativeKernel, "optimised_address", optimise)
    monkeypatch.setattr(launch.Execution, "run_blocks", run)
    return seen


def run(body, blocks=BLOCKS):
    """`x` counts from 0, and `y` is unwritten."""
    x = on_device(np.arange(SIZE, dtype=np.int32), "cpu")
    y = gpuops.Tensor(SIZE, np.int32, device="cpu").allocate()
    start = "const int t = threadIdx.x, b = blockIdx.x, i = b * blockDim.x + t;\n"
    kernel("int* x, int* y", start + body)((blocks,), (THREADS,), (x, y))
    return y.get()


@pytest.mark.parametrize("is_sanitized", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[i ^ 255];",
        "__shared__ int s[256]; s[t] = x[i]; __syncthreads(); y[i] = s[255 - t];",
    ],
)
def test_the_values_are_right(body, is_sanitized, seen):
    with sanitizing(is_sanitized):
        np.testing.assert_array_equal(run(body), np.arange(SIZE) ^ 255)
    assert seen["optimised"]
    assert (len(seen["threads"]) > 1) != is_sanitized


def test_the_fault_is_that_of_the_earliest_block(seen):
    with pytest.raises(gpuops.KernelFault, match=r"thread \(7, 0, 0\) of block \(61, 0, 0\)"):
        run("y[i] = x[b >= 61 && t >= 7 ? -1 : i];")
    assert seen["optimised"]
    assert len(seen["threads"]) > 1


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y[i == 400000 ? 300000 : i] = x[i];", "race"),
        ("y[i] = x[i == 400000 ? 300000 : i]; x[i] = -i;", "race"),
        ("x[i] = i == 400000 ? y[i] : 1;", "uninitialised"),
    ],
)
def test_the_sanitizer_finds_one_late_access(body, kind, seen):
    with sanitizing(), pytest.raises(gpuops.KernelFault) as caught:
        run(body)
    assert (caught.value.kind, seen["optimised"]) == (kind, True)


def test_atomics_stay_on_one_core(seen):
    assert run("atomicAdd(y + i % 2, 1);")[:2].tolist() == [SIZE // 2] * 2
    assert len(seen["threads"]) == 1


def test_loops_count_as_work_and_are_all_logged(seen):
    body = "unsigned s = 0;\n#pragma unroll 1\n"
    body += "for (int k = 0; k < x[300]; ++k) s = 3 * s + k; y[i] = s;"
    with launching(log=(one := LaunchLog())):
        expected = run(body, blocks=1)[0]
    assert not seen["optimised"]
    with launching(log=(many := LaunchLog())):
        assert (run(body, blocks=512)[: 512 * THREADS] == expected).all()
    assert seen["optimised"]
    assert many.loops == 512 * one.loops > 0


def test_ctrl_c_stops_every_core(monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", str(2**32))
    run_together, main, loops = launch.run_together, threading.get_ident(), []

    def interrupted(runners, order):
        threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT)).start()
        try:
            return run_together(runners, order)
        finally:
            loops.extend(runner.launch.loops for runner in runners)

    monkeypatch.setattr(launch, "run_together", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("for (int k = 0; b > 0; k = (k + 1) % 8) y[i] = x[k];")
    assert max(loops) < 2**32


def test_a_formula_reads_host_arrays_where_they_lie_whatever_their_alignment():
    x = np.arange(4100, dtype=np.float32)[1:-2]
    x.flags.writeable = False
    with sanitizing():
        result = gpuops.ops.add(x, x[::-1], device="cpu")
    np.testing.assert_array_equal(result, np.full(x.size, 4098, np.float32))
