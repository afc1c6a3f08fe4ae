"""attention, rope and cross_entropy beside PyTorch in float64, with their gradients."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import gpuops
from gpuops.numerics.dtypes import float_info, widen

each_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])


def draw(dtype, *shapes):
    return [gpuops.normal().sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def assert_agrees(op, function, *inputs):
    """Within a rounding or two of the largest result in 16 bits, and 32 of them otherwise."""
    tensors = [torch.tensor(widen(x), requires_grad=x.dtype.kind != "i") for x in inputs]
    result, expected = op(*inputs), function(*tensors)
    dout = gpuops.normal().sample(result.shape, result.dtype, 9)
    expected.backward(torch.tensor(widen(dout)))
    share = float(float_info(result.dtype).eps) * (1 if result.itemsize == 2 else 16)
    theirs = [expected.detach(), *(tensor.grad for tensor in tensors)]
    for own, other in zip([result, *op.grad(inputs, dout)], theirs, strict=True):
        assert (own is None) == (other is None)
        if own is not None:
            largest = np.abs(other.numpy()).max(initial=0)
            np.testing.assert_allclose(widen(own), other.numpy(), 0, share * largest, strict=True)


@each_dtype
@pytest.mark.parametrize(
    ("q", "k", "v", "attrs"),
    [
        ((2, 4, 33, 16), (2, 2, 70, 16), (2, 2, 70, 24), {}),
        ((1, 2, 150, 40), (1, 1, 70, 40), (1, 1, 70, 7), {"causal": True}),
        ((1, 1, 70, 128), (1, 1, 150, 128), (1, 1, 150, 72), {"causal": True, "scale": -0.1}),
        ((1, 6, 5, 3), (2, 2, 9, 3), (1, 3, 9, 4), {"scale": 0.0}),
        ((1, 1, 3, 0), (1, 1, 4, 0), (1, 1, 4, 2), {}),
        ((1, 1, 3, 2), (1, 1, 0, 2), (1, 1, 0, 2), {}),
    ],
)
def test_attention(q, k, v, attrs, dtype):
    op = gpuops.create("attention", **attrs)
    keywords = {"is_causal": op.attrs["causal"], "scale": op.attrs["scale"], "enable_gqa": True}

    def theirs(*tensors):
        with sdpa_kernel(SDPBackend.MATH):
            return functional.scaled_dot_product_attention(*tensors, **keywords)

    assert_agrees(op, theirs, *draw(dtype, q, k, v))


@each_dtype
def test_rope(dtype):
    def theirs(x, positions):
        angles = positions[..., None] * 500.0 ** -(torch.arange(0, 32, 2).double() / 32)
        turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1)

    # Far ones would show the error of PyTorch's own angles in float64.
    positions = np.arange(10).reshape(2, 1, 5) * (1 if dtype == "float64" else 33_333)
    assert_agrees(gpuops.create("rope", base=500), theirs, *draw(dtype, (2, 3, 5, 32)), positions)


@each_dtype
def test_cross_entropy(dtype):
    def theirs(logits, labels):
        return functional.cross_entropy(logits.movedim(-1, 1), labels, reduction="none")

    (logits,), labels = draw(dtype, (2, 3, 1001)), np.array([[0, 1000, -100], [-100, 7, 500]])
    logits[..., 1:5] = -np.inf
    assert_agrees(gpuops.create("cross_entropy"), theirs, logits, labels)
