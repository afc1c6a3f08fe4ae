"""A kernel and its reference could share a misreading, so PyTorch has a say in both directions."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import gpuops


def normal(*shape):
    return gpuops.normal().sample(shape, "float32", seed=len(shape))


def indices(extent, *shape):
    return gpuops.uniform(0, extent - 1).sample(shape, "int64")


IMAGES, ROWS = normal(2, 3, 13, 18), normal(5, 19)
TIES = np.round(IMAGES)
TIES[0, 0, 3:5, 2:9:2], TIES[0, 1] = np.nan, -np.inf
WITH_ZEROS = ROWS * (np.arange(19) >= np.arange(5)[:, None])
CONSTANT_ROW = ROWS * np.float32([[0], [1], [1], [1], [1]])
WINDOWS = [
    {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    {"kernel_size": (2, 1), "stride": (3, 2)},
    {"kernel_size": (6, 7), "stride": 1, "padding": 3},
]
MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}

CALLS = [
    *(("max_pool2d", [x], window, F.max_pool2d) for window in WINDOWS for x in (IMAGES, TIES)),
    ("max_pool2d", [TIES], {"kernel_size": 3, "stride": 1, "dilation": (2, 3)}, F.max_pool2d),
    *(
        ("avg_pool2d", [IMAGES], window | {"count_include_pad": counts}, F.avg_pool2d)
        for window in WINDOWS
        for counts in (True, False)
    ),
    *(
        (
            "pad",
            [IMAGES],
            {"widths": [(0, 0), (0, 0), (12, 3), (1, 17)], "mode": mode},
            lambda x, widths, mode: F.pad(x, (*widths[3], *widths[2]), MODES[mode]),
        )
        for mode in MODES
    ),
    ("take", [ROWS, indices(5, 4, 300)], {}, lambda x, ids: F.embedding(ids, x)),
    ("take", [ROWS, indices(19, 30)], {"axis": 1}, lambda x, ids, axis: x.index_select(axis, ids)),
    (
        "scatter_add",
        [IMAGES, indices(13, 40), normal(2, 3, 40, 18)],
        {"axis": 2},
        lambda x, ids, updates, axis: x.index_add(axis, ids, updates),
    ),
    *(
        (
            "scatter_add",
            [ROWS, indices(ROWS.shape[axis], *shape), normal(*shape)],
            {"axis": axis},
            lambda x, ids, updates, axis: x.scatter_add(axis, ids, updates),
        )
        for axis, shape in enumerate([(9, 19), (5, 30)])
    ),
    *(
        ("topk", [x], {"k": k, "axis": axis}, lambda x, k, axis: x.topk(k, axis))
        for x, k, axis in [(normal(2, 3000), 40, -1), (IMAGES, 13, 2)]
    ),
    ("flip", [IMAGES], {"axis": [1, 3]}, lambda x, axis: x.flip(axis)),
    ("cumulative_sum", [ROWS], {"axis": 0}, lambda x, axis: x.cumsum(axis)),
    ("prod", [WITH_ZEROS], {"axis": 1}, lambda x, axis: x.prod(axis)),
    ("std", [CONSTANT_ROW], {"axis": 1, "correction": 1}, torch.std),
    ("vector_norm", [CONSTANT_ROW], {"axis": 1}, torch.linalg.vector_norm),
    ("reformat", [IMAGES], {"src": "NCHW", "dst": "NHWC"}, lambda x, **_: x.permute(0, 2, 3, 1)),
]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted.detach().numpy(), rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(("name", "inputs", "attrs", "peer"), CALLS, ids=[c[0] for c in CALLS])
def test_results_and_gradients_are_pytorchs(name, inputs, attrs, peer):
    tensors = [
        torch.tensor(x, dtype=torch.float64, requires_grad=True)
        if x.dtype.kind == "f"
        else torch.tensor(x)
        for x in inputs
    ]
    op, wanted = gpuops.create(name, **attrs), as_tuple(peer(*tensors, **attrs))
    for call in (op, op.reference):
        for found, result in zip(as_tuple(call(*inputs)), wanted, strict=True):
            assert_close(found, result)

    dout = normal(*wanted[0].shape)
    wanted[0].backward(torch.tensor(dout))
    douts = (dout, *(positions.numpy() for positions in wanted[1:]))
    for found, tensor in zip(op.grad(inputs, douts), tensors, strict=True):
        assert (found is None) == (tensor.grad is None)
        if found is not None:
            assert_close(found, tensor.grad)
