"""matmul, conv2d with its gradients, and scaled_matmul against PyTorch's own, on the CPU.

Whole numbers leave no rounding but the last, so the results must be equal.
"""

from functools import partial

import numpy as np
import pytest
import torch

import gpuops
from gpuops import ops
from gpuops.catalog.common import whole_numbers


def drawn(dtype, *shapes):
    return [whole_numbers(-2, 2).sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def in_torch(array, dtype=torch.float64):
    return torch.from_numpy(array.astype(np.float64)).to(dtype)


def assert_agree(op, function, inputs):
    tensors = [in_torch(array).requires_grad_() for array in inputs]
    out = function(*tensors)
    (dout,) = drawn(inputs[0].dtype, tuple(out.shape))
    theirs = [out.detach(), *torch.autograd.grad(out, tensors, in_torch(dout))]
    for ours, wanted in zip([op(*inputs), *op.grad(inputs, dout)], theirs, strict=True):
        assert np.array_equal(ours, wanted.numpy().astype(ours.dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "shapes", [[(3, 1, 70, 40), (2, 40, 9)], [(9, 531), (531,)], [(3, 600, 2), (2, 4)]], ids=str
)
def test_matmul(shapes, dtype):
    assert_agree(gpuops.create("matmul"), torch.matmul, drawn(dtype, *shapes))


@pytest.mark.parametrize("seed", range(16))
def test_conv2d(seed):
    rng = np.random.default_rng(seed)
    stride, padding, dilation, size = rng.integers([[1], [0], [1], [1]], 5, (4, 2)).tolist()
    images, groups, channels, filters = rng.integers([1, 1, 2, 2], [4, 3, 10, 10]).tolist()
    x = images, groups * channels, *rng.integers(13, 18, 2).tolist()
    shapes = x, (groups * filters, channels, *size), (groups * filters,)
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    inputs = drawn(("bfloat16", "float32")[seed % 2], *shapes)
    assert_agree(gpuops.create("conv2d", **attrs), partial(torch.conv2d, **attrs), inputs)


@pytest.mark.parametrize(
    ("x", "filters", "stride"), [((9, 3, 40, 16), 3, 1), ((2, 3, 7, 13), 6, (2, 1))], ids=str
)
def test_depthwise_conv2d(x, filters, stride):
    attrs = {"stride": stride, "padding": 1, "groups": 3}
    inputs = drawn("float16", x, (filters, 1, 3, 3))
    assert_agree(gpuops.create("conv2d", **attrs), partial(torch.conv2d, **attrs), inputs)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("scales", [[(), ()], [(20, 1), (1, 32)]], ids=str)
def test_scaled_matmul(scales, dtype):
    a, b = drawn("float8_e4m3fn", (20, 48), (32, 48))
    scales = [gpuops.uniform(1, 3).sample(shape, "bfloat16").astype("f4") for shape in scales]
    left, right = (in_torch(array, torch.float8_e4m3fn) for array in (a, b))
    theirs = torch._scaled_mm(
        left, right.T, *map(torch.as_tensor, scales), out_dtype=getattr(torch, dtype)
    )
    assert np.array_equal(ops.scaled_matmul(a, b.T, *scales, dtype=dtype), theirs.float().numpy())
