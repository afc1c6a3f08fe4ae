"""A Python scalar goes to an elementwise kernel by value."""

import numpy as np
import pytest

from gpuops import ops
from gpuops.core.kernel import recording
from gpuops.core.tensor import Tensor
from gpuops.numerics.dtypes import convert


@pytest.mark.parametrize(
    ("path", "shape", "layout"),
    [
        ("contiguous", (1,), "contiguous"),
        ("broadcast", (1027,), "contiguous"),
        ("strided", (5, 35), "sliced"),
        ("tiled", (48, 144), "transposed"),
        ("tiled", (33, 35), "transposed"),
    ],
)
def test_each_path_takes_it_with_no_upload_and_one_kernel_for_all_values(
    path, shape, layout, make_tensor, monkeypatch
):
    values = np.arange(np.prod(shape)).reshape(shape)
    x = make_tensor(shape, "float32", fill=values, layout=layout)
    monkeypatch.delattr(Tensor, "set")
    with recording() as launches:
        results = [ops.subtract(scalar, x).get() for scalar in (2.5, -7)]
    assert np.array_equal(results, [2.5 - values, -7 - values])
    assert launches[0].module is launches[1].module
    assert launches[0].name == f"subtract_float32_{path}32"


@pytest.mark.parametrize(
    ("dtype", "number"), [("int8", -3), ("bfloat16", -0.0), ("float64", 0.1), ("uint64", 2**64 - 1)]
)
def test_every_width_keeps_its_bits_beside_another_scalar(dtype, number, make_tensor):
    x = make_tensor((40,), dtype, fill=1)
    expected = np.full(40, convert(number, x.dtype))
    assert ops.where(True, number, x).get().tobytes() == expected.tobytes()
    assert ops.where(False, number, x).get().tobytes() == x.host.tobytes()
