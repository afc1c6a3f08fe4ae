"""Launches too large to run whole, and launches that do not end."""

import signal
import threading
import time

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import OutOfBudget, Sample, launching
from tests.emulator.sanitizer.sanitized import finding, run
from tests.helpers import kernel, on_device

VAST = 2**32 + 2**20
WRAPPING_BLOCK = 2**32 // 256


def sampling_blocks(choose, max_loops):
    return launching(sample=Sample(choose, max_loops), sanitize=True)


def ends_and_wrap(count):
    return [0, 1, WRAPPING_BLOCK // 2, WRAPPING_BLOCK, count - 1]


def launch_vast(body, choose=ends_and_wrap, max_loops=10**6):
    x, y = (gpuops.Tensor(VAST, np.float64, device="cpu").allocate() for _ in range(2))
    x._memory.write(8 * 2**32, np.float64([3, 4]).view(np.uint8))
    probe = kernel("const double* x, double* y, int* flag, long long n", body)
    with sampling_blocks(choose, max_loops):
        flag = gpuops.Tensor(1, np.int32, device="cpu").allocate()
        probe((VAST // 256,), (256,), (x, y, flag, np.int64(VAST)))
    return y._memory.read(8 * 2**32, 8 * 2**32 + 24).view(np.float64).tolist()


def test_a_vast_launch_with_wide_indices_passes():
    body = """long long i = blockIdx.x * 256LL + threadIdx.x;
        if (i < n) y[i] = x[i] + 1;
        if (x[i] == 0) *flag = 1;"""
    assert launch_vast(body) == [4, 5, 1]


@pytest.mark.parametrize(
    ("type", "kind", "words"),
    [("int", "out-of-bounds", "overflowed 32 bits"), ("unsigned", "race", "wrapped at 2^32")],
)
def test_a_narrow_index_is_found(type, kind, words):
    with pytest.raises(gpuops.KernelFault) as caught:
        launch_vast(f"{type} i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = x[i];")
    assert caught.value.kind == kind
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("step", "max_loops", "words"), [(256, 1000, "1,000 loop iterations"), (2**13, 2**40, "MB")]
)
def test_a_sample_has_a_budget(step, max_loops, words):
    body = f"for (long long i = threadIdx.x; i < n; i += {step}) y[i] = x[i];"
    with pytest.raises(OutOfBudget, match=words):
        launch_vast(body, lambda count: [0], max_loops)


def test_only_the_chosen_blocks_run_and_unwritten_memory_reads_as_zeros():
    seen, unwritten = (on_device(np.full((3, 4), 7, np.int32), "cpu") for _ in range(2))
    unwritten._memory.forget(0, 48)
    probe = kernel("int* y, int* x", "int i = blockIdx.y * 4 + blockIdx.x; y[i] = i + x[i];")
    with sampling_blocks(lambda count: [count - 1, 5, 5], 100):
        probe((4, 3), (1,), (seen, unwritten))
    assert seen.get().tolist() == [[7, 7, 7, 7], [7, 5, 7, 7], [7, 7, 7, 11]]
    with sampling_blocks(lambda count: [count], 100), pytest.raises(gpuops.UsageError):
        probe((4, 3), (1,), (seen, unwritten))


def test_the_largest_grid_can_start():
    assert finding("y[i] = 1;", blocks=2**31 - 1).kind == "out-of-bounds"


@pytest.mark.parametrize(
    "body",
    [
        "for (unsigned char k = 0; k < 8 * n; ++k) z[t] += x[k];",
        "if (t == 0) while (*(volatile int*)z == 0); __syncthreads();",
    ],
)
def test_the_default_limit_stops_an_endless_kernel(body, monkeypatch):
    monkeypatch.setattr("gpuops.emulator.options._DEFAULT_LOOP_LIMIT", 1 << 18)
    assert finding(body, threads=256).kind == "endless"


def test_ctrl_c_stops_one_long_block(monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", str(2**31))  # most of a minute
    body = "while (*(volatile int*)x == z[0] + (blockDim.x > 1)); y[t] = 2;"
    run(body, threads=1)
    main = threading.main_thread().ident
    timer = threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGINT))
    previous, start = signal.signal(signal.SIGINT, signal.default_int_handler), time.process_time()
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            run(body)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - start < 1.3
    assert run(body, threads=1)[0] == 2
