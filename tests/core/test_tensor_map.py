import numpy as np
import pytest

import gpuops
from tests.helpers import kernel, on_device

X = np.zeros((8, 64), np.float32)


@pytest.mark.parametrize(
    ("array", "box", "options", "error", "words"),
    [
        (X, (8,), {}, gpuops.ShapeError, "2 numbers in box"),
        (X, (257, 8), {}, gpuops.ShapeError, "sides from 1 to 256"),
        (X, (8, 6), {}, gpuops.ShapeError, "rows are multiples of 16 bytes, not 24"),
        (X, (8, 64), {"swizzle": 128}, gpuops.ShapeError, "fit its swizzle of 128 bytes"),
        (X, (8, 8), {"element_strides": (9, 1)}, gpuops.ShapeError, "from 1 to 8"),
        (X.T, (8, 8), {}, gpuops.ShapeError, "a dense last axis"),
        (X[::-1], (8, 8), {}, gpuops.ShapeError, "multiples of 16 bytes below"),
        (X[:, :7].copy(), (8, 8), {}, gpuops.ShapeError, "multiples of 16 bytes below"),
        (X[:0], (8, 8), {}, gpuops.ShapeError, "extents from 1"),
        (X.reshape(1, 1, 1, 1, 8, 64), (1,) * 6, {}, gpuops.ShapeError, "rank from 1 to 5"),
        (X, (8, 8), {"swizzle": 16}, gpuops.UsageError, "0, 32, 64 or 128"),
        (X, (8, 8), {"fill": 0}, gpuops.UsageError, "'zero' or 'nan'"),
        (X, 8, {}, gpuops.UsageError, "box must be a list of integers"),
        ([1.0], (8,), {}, gpuops.UsageError, "is of a Tensor"),
        (X.view(np.int32), (8, 8), {"fill": "nan"}, gpuops.DTypeError, "cannot fill with NaN"),
        (X.view(np.complex128), (8, 8), {}, gpuops.DTypeError, "1, 2, 4 or 8 bytes"),
    ],
)
def test_the_drivers_rules_are_named(array, box, options, error, words):
    with pytest.raises(error, match=words):
        gpuops.TensorMap(array, box, **options)


def test_what_a_launch_refuses():
    takes_a_map = kernel("const __grid_constant__ CUtensorMap map", "")  # with no #include
    y = on_device(X, "cpu")
    with pytest.raises(gpuops.ShapeError, match="starts on 16 bytes, not 4 past"):
        takes_a_map((1,), (1,), [gpuops.TensorMap(X[:, 1:], (8, 8))])
    with pytest.raises(gpuops.DTypeError, match="is a pointer, but the kernel takes 128 bytes"):
        takes_a_map((1,), (1,), [y])
    with pytest.raises(gpuops.DTypeError, match="is a tensor map, but the kernel takes a pointer"):
        kernel("float* y", "")((1,), (1,), [gpuops.TensorMap(y, (8, 8))])
    with pytest.raises(gpuops.UsageError, match="only during a launch"):
        gpuops.TensorMap(X, (8, 8)).encode()
    with pytest.raises(gpuops.DeviceError, match="needs sm_90, and cpu:sm_80 is sm_80"):
        gpuops.TensorMap(on_device(X, "cpu:sm_80"), (8, 8)).encode()
