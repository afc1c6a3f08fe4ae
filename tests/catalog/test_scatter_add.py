import numpy as np
import pytest

import gpuops
from gpuops import TensorSpec, create, ops
from gpuops.catalog.movement.segment_sums import CHUNKED_FROM
from gpuops.numerics.dtypes import bits
from tests.helpers import on_device

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("indices", "updates", "axis", "wanted"),
    [
        ([1, -1], [[10, 20, 30], [1, 1, 1]], 0, [[1, 2, 3], [15, 26, 37]]),
        (2, [10, 20], 1, [[1, 2, 13], [4, 5, 26]]),
        ([[0], [0]], [[[1], [2]], [[3], [4]]], -1, [[4, 2, 3], [11, 5, 6]]),
        ([[0, 0], [2, -2]], [[10, 20], [30, 40]], 1, [[31, 2, 3], [4, 45, 36]]),  # by element
        (np.zeros(0), np.zeros((0, 3)), 0, X.tolist()),
    ],
)
def test_values_worked_out_by_hand(indices, updates, axis, wanted):
    op = create("scatter_add", axis=axis)
    for call in (op, op.reference):
        assert call(X, np.int64(indices), np.float32(updates)).tolist() == wanted


def test_updates_are_added_in_their_order_so_the_bits_are_numpys():
    x, updates = (gpuops.normal().sample((count, 8), "float32") for count in (5, 1000))
    indices = gpuops.uniform(0, 4).sample((1000,), "int32")
    found = ops.scatter_add(x, indices, updates)
    np.add.at(x, indices, updates)
    assert np.array_equal(bits(found), bits(x))


def test_halves_accumulate_in_float32_and_keep_a_negative_zero():
    indices = np.arange(2 * CHUNKED_FROM) % 2
    updates = np.float16([1, -0.0])[indices]
    found = ops.scatter_add(np.float16([2048, -0.0]), indices, updates)
    assert bits(found).tolist() == bits(np.float16([2048 + CHUNKED_FROM, -0.0])).tolist()


def test_an_index_out_of_range_is_named_and_x_is_left_alone():
    x, indices, updates = on_device(X), on_device(np.int8([0, -3])), on_device(X)
    named = r"scatter_add: indices\[1\] is -3, .* extent 2"
    with pytest.raises(gpuops.IndexRangeError, match=named):
        ops.scatter_add(x, indices, updates, out=x)
    assert x.get().tolist() == X.tolist()
    op, spec = create("scatter_add"), TensorSpec(X.shape, "float32")
    for call in (
        lambda: op.reference(X, indices.get(), X),
        lambda: op.grad((X, indices.get(), X), X),
        lambda: op.infer(spec, TensorSpec((2,), "int8", value=[0, -3]), spec),
    ):
        with pytest.raises(gpuops.IndexRangeError, match=named):
            call()


@pytest.mark.parametrize("target", [0, 2])
def test_out_may_be_x_or_the_updates(target):
    x = np.arange(600, dtype=np.float32)
    tensors = [on_device(values) for values in (x, np.arange(600)[::-1], 2 * x)]
    ops.scatter_add(*tensors, out=tensors[target])
    assert tensors[target].get().tolist() == (x + 2 * x[::-1]).tolist()


def test_the_wrong_shape_of_updates_is_named_beside_the_right_one():
    with pytest.raises(
        gpuops.ShapeError, match=r"updates must have the shape \(4, 3\), not \(4,\)"
    ):
        ops.scatter_add(X, np.zeros(4, np.int8), np.zeros(4, np.float32))
