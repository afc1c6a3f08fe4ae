import numpy as np
import pytest
from numpy import inf, nan

import gpuops
from gpuops import create, ops
from gpuops.catalog.reductions.sorting import TILE
from gpuops.numerics.dtypes import bits


def test_nan_is_the_greatest_and_equals_keep_their_order():
    x = np.float32([-0.0, 2, -nan, 0, -inf, inf, 2, nan])
    op = create("topk", k=8)
    for values, indices in (op(x), op.reference(x)):
        assert indices.tolist() == [2, 7, 5, 1, 6, 0, 3, 4]
        assert bits(values).tolist() == bits(x[indices]).tolist()


@pytest.mark.parametrize(
    ("dtype", "least"), [("int32", -(2**31)), ("uint32", 0), ("int64", -(2**63))]
)
def test_the_least_value_does_not_lose_to_a_spare_slot(dtype, least):
    values, indices = ops.topk(np.array([least, least + 1, least], dtype), k=3)
    assert (values.tolist(), indices.tolist()) == ([least + 1, least, least], [1, 0, 2])


@pytest.mark.parametrize("k", [1, 50, TILE + 1, 8 * TILE + 3])
def test_a_row_that_takes_two_merges(k):
    x = gpuops.uniform(0, 999).sample((8 * TILE + 3,), "int32")
    assert ops.topk(x, k=k)[1].tolist() == np.argsort(-x, kind="stable")[:k].tolist()


def test_only_the_chosen_get_a_gradient():
    x, dvalues = np.float32([[1, 5, 5, 5]]), np.float32([[2, 3]])
    (dx,) = create("topk", k=2).grad((x,), (dvalues, np.zeros((1, 2), np.int64)))
    assert dx.tolist() == [[0, 2, 3, 0]]


def test_the_gradient_check_leaves_out_the_middle_of_a_tie():
    """No single element moves that result, so it looks like one with a slope of 0."""
    gpuops.check_gradient(create("topk", k=9), np.float32([1, 5, 5, 5, 2, 3, 4, 6, 7]))


def test_k_is_from_0_to_the_extent():
    x = np.ones((2, 3), np.float32)
    assert [out.shape for out in ops.topk(x, k=0)] == [(2, 0)] * 2
    with pytest.raises(gpuops.ShapeError, match=r"topk: k is 3, .* axis 0 of the shape \(2, 3\)"):
        ops.topk(x, k=3, axis=0)
    with pytest.raises(gpuops.InvalidAttributeError, match="at least 0"):
        ops.topk(x, k=-1)
