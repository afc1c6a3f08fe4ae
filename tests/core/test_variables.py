"""`Kernel.get_global`."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.core.kernel import sibling
from tests.helpers import on_device

TEXT = Path(__file__).with_name("variables.cu").read_text()
HOST_CODE = "#include <iostream>\nint main() { std::cout << 1; }"


def weighed(kernel, device=None):
    x, y = (on_device(np.ones(4, "f4"), device) for _ in range(2))
    kernel((1,), (4,), (x, y, np.int32(4)))
    return y.get().tolist()


def first_of(kernel):
    y = on_device(np.zeros(1, "f4"))
    kernel((1,), (1,), (y,))
    return y.get().item()


@pytest.mark.parametrize("host_code", ["", HOST_CODE], ids=["whole", "pruned"])
def test_the_host_and_every_kernel_of_a_source_see_one_value(host_code):
    kernel = gpuops.Kernel(TEXT + host_code, "weigh")
    weights, calls = kernel.get_global("weights", "float32"), kernel.get_global("calls", "i4", ())
    assert (weights.get().tolist(), calls.get()) == ([1, 2, 3, 4], 0)
    weights.set([10, 20, 30, 40])
    kernel.get_global("bias", "float64").set(0.5)
    kernel.get_global("shift", "int32").set(1)
    kernel.get_global("only_for_other", "int32").set(100)
    assert weighed(kernel) == weighed(kernel, "cpu:sm_80") == [20.5, 30.5, 40.5, 10.5]
    assert first_of(sibling(kernel, "other")) == 10 + 100 + 2
    assert first_of(sibling(kernel, "pick<2>")) == 30
    assert calls.get() == 3
    assert kernel.get_global("filter::bias", "float64").get() == [0.5]


def test_a_check_sees_what_was_set_before_it():
    kernel = gpuops.Kernel(TEXT, "weigh")
    kernel.get_global("weights", "float32", (2, 2)).set(-2)

    def launch(x, y):
        kernel((1,), (8,), (x, y, np.int32(x.size)))

    report = gpuops.check(launch, lambda x: -2 * x + 0.0, ["float32"], [[(8,)]])
    assert report.ok, report


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("wieghts",), gpuops.UsageError, "no __constant__ or __device__ .* mean 'weights'"),
        (("weights", "f4", 5), gpuops.ShapeError, r"16 bytes, and float32 of shape \(5,\) has 20"),
        (("calls", "f8"), gpuops.ShapeError, "'calls' has 4 bytes"),
        ((3,), gpuops.UsageError, "name"),
    ],
)
def test_a_wrong_name_or_size_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        gpuops.Kernel(TEXT, "weigh").get_global(*arguments)
