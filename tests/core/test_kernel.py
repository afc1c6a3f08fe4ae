import numpy as np
import pytest

import gpuops
from tests.helpers import kernel, on_device

SCALE = kernel("float* x, float factor, int n", "if (threadIdx.x < n) x[threadIdx.x] *= factor;")


@pytest.fixture
def x():
    return on_device(np.float32([1, 1e-40, 3]))


def test_a_kernel_is_called_like_a_raw_kernel_and_keeps_subnormals(x):
    SCALE((1,), (32,), (x, np.float32(2), np.int32(2)))
    assert x.get().tolist() == [2, 2 * np.float32(1e-40), 3]


def test_scalars_and_structs_arrive_exactly():
    record = np.zeros((), np.dtype([("a", "i4"), ("b", "i8")], align=True))
    record[()] = (-3, 2**40)
    out = on_device(np.zeros(6))
    kernel(
        "double* out, long long i, double d, bool b, signed char c, Record r, int* p",
        "out[0] = i; out[1] = d; out[2] = b; out[3] = c; out[4] = r.a + r.b; out[5] = !p;",
        "struct Record { int a; long long b; };",
    )((1,), (1,), (out, -(2**40), 0.1, True, np.int8(-7), record, None))
    assert out.get().tolist() == [-(2**40), 0.1, 1, -7, 2**40 - 3, 1]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ((np.float32(2),), "takes 3 arguments, not 2"),
        (
            (2.0, np.int32(2)),
            "argument 1 .* is float64, but the kernel takes a float: pass np.float32",
        ),
        ((np.float32(2), 2), "argument 2 .* is int64, .* np.int32"),
        ((np.int32(2), np.int32(2)), "argument 1 .* is int32"),
        ((np.float32(2), np.float32(2)), "argument 2 .* is float32"),
        ((np.float32(2), np.int32([1, 2])), "is a pointer, but the kernel takes"),
        ((np.float32(2), 2**64), "at most 64 bits"),
        ((np.float32(2), "2"), "not this str"),
    ],
)
def test_arguments_are_checked_against_the_ptx(x, rest, reason):
    with pytest.raises(TypeError, match=reason):
        SCALE((1,), (32,), (x, *rest))


@pytest.mark.parametrize(
    ("grid", "block", "reason"),
    [
        ((0,), (32,), "grid.x is 0"),
        ((2**31,), (32,), "grid.x is 2147483648"),
        ((1, 65536), (32,), "grid.y is 65536"),
        ((1,), (1, 1, 65), "block.z is 65"),
        ((1,), (33, 32), "1056 threads"),
        (1, (32,), "tuple of 1 to 3 integers"),
        ((), (32,), "tuple of 1 to 3 integers"),
        ((1, 1, 1, 1), (32,), "tuple of 1 to 3 integers"),
    ],
)
def test_cudas_launch_limits_hold_on_both_devices(x, grid, block, reason):
    with pytest.raises(gpuops.GpuopsError, match=reason):
        SCALE(grid, block, (x, np.float32(2), np.int32(2)))


@pytest.mark.parametrize(
    ("grid", "block", "shared", "cause"),
    [
        ((0,), (0,), 0, ("grid", "empty")),
        ((1, 70000, 0), (32,), 0, ("grid", "empty")),
        ((1, 65536), (32,), 0, ("grid.y", "too large")),
        ((1, 2**40), (32,), 0, ("grid.y", "too large")),
        ((-5,), (32,), 0, ("grid.x", "negative")),
        ((1,), (4, 0), 0, ("block", "empty")),
        ((1,), (64, 32), 0, ("block", "too large")),
        ((1,), (32,), -1, ("shared memory", "negative")),
        ((1,), (32,), 1 << 20, "shared memory"),
    ],
)
def test_a_bad_launch_has_one_cause_whatever_its_size(x, grid, block, shared, cause):
    with pytest.raises(gpuops.KernelFault) as caught:
        SCALE(grid, block, (x, np.float32(2), np.int32(2)), shared_mem=shared)
    assert (caught.value.kind, caught.value.cause) == ("launch", cause)


def test_launch_bounds_hold(x):
    bounded = gpuops.Kernel('extern "C" __global__ __launch_bounds__(64) void k(float*) {}', "k")
    with pytest.raises(gpuops.KernelFault, match="the limit is 64"):
        bounded((1,), (65,), (x,))
