import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuops
from gpuops import (
    DTypeError,
    IndexRangeError,
    InvalidAttributeError,
    ShapeError,
    TensorSpec,
    UsageError,
    check_inference,
)
from gpuops import InferenceCase as Row
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes

FORMATS = ["NCHW", "NHWC", "NCHW4"]


def refused(inputs, attrs, reason, error=ShapeError):
    return Row(inputs, attrs, raises=error, reason=reason)


TABLES = {
    "permute_dims": [
        Row(["int8:2,-1,4"], {"axes": [-1, 0, 1]}, gives=["int8:4,2,-1"]),
        Row(["bool:?"], {"axes": [1, 0]}, gives=["bool:-1,-1"]),
        Row(["bool:"], {"axes": []}, gives=["bool:"]),
        refused(["int8:2,3"], {"axes": [0]}, "each axis of the shape (2, 3) once"),
        refused(["int8:2,3"], {"axes": [1, -1]}, "name an axis twice"),
        refused(["int8:?"], {"axes": [0, 2]}, "axis 2 is out of range"),
        refused(["int8:?"], {"axes": range(9)}, "past the limit of 8"),
        refused(["int8:2"], {}, "is required", InvalidAttributeError),
    ],
    "reshape": [
        Row(["int8:2,6", (3, -1)], gives=["int8:3,4"]),
        Row(["int8:2,6", 12], gives=["int8:12"]),
        Row(["int8:2,6", np.array([4, 3], "uint8")], gives=["int8:4,3"]),
        Row(["int8:2,6", TensorSpec((2,), "int32", value=[-1, 2])], gives=["int8:6,2"]),
        Row(["int8:-1,6", (3, -1)], gives=["int8:3,-1"]),
        Row(["int8:-1,0", (3, -1)], gives=["int8:3,0"]),
        Row(["int8:?", (3, 4)], gives=["int8:3,4"]),
        Row(["int8:2,6", "int64:3"], gives=["int8:-1,-1,-1"]),
        Row(["int8:2,6", "int64:1"], gives=["int8:12"]),
        Row(["int8:1", "int64:2"], gives=["int8:1,1"]),
        Row(["int8:2,6", "int64:-1"], gives=["int8:?"]),
        refused(["int8:2,6", (5, -1)], {}, "cannot reshape (2, 6) to (5, -1)"),
        refused(["int8:-1,6", (5, 2)], {}, "cannot reshape"),
        refused(["int8:0", (0, -1)], {}, "cannot reshape"),
        refused(["int8:2", "int64:0"], {}, "cannot reshape"),
        refused(["int8:?", (-1, -1)], {}, "one -1"),
        refused(["int8:?", (-2,)], {}, "no other negative number"),
        refused(["int8:?", (2**30, 2**30)], {}, "past the limit"),
        refused(["int8:?", (2**70,)], {}, "does not fit int64"),
        refused(["int8:?", "int64:100000000"], {}, "past the limit of 8"),
        refused(["int8:2", "int64:1,1"], {}, "must have rank 1"),
        refused(["int8:2", "float32:1"], {}, "holds whole numbers", DTypeError),
        refused(["int8:2", (2.0,)], {}, "takes whole numbers", DTypeError),
        refused(["int8:2"], {}, "takes the inputs (x, shape)", UsageError),
    ],
    "broadcast_to": [
        Row(["bool:-1,1", (2, 3, 4)], gives=["bool:2,3,4"]),
        Row(["bool:?", (0,)], gives=["bool:0"]),
        Row(["bool:5,1,-1", "int64:4"], gives=["bool:-1,5,-1,-1"]),
        Row(["bool:5", "int64:?"], gives=["bool:?"]),
        refused(["bool:3", (3, 1)], {}, "cannot broadcast the shape (3,) to (3, 1)"),
        refused(["bool:1,1", "int64:1"], {}, "cannot broadcast"),
        refused(["bool:3", (-1,)], {}, "an extent below 0"),
    ],
    "flip": [
        Row(["int8:2,-1"], gives=["int8:2,-1"]),
        Row(["int8:?"], {"axis": [3, -1]}, gives=["int8:?"]),
        refused(["int8:2"], {"axis": -2}, "axis -2 is out of range for the shape (2,)"),
        refused(["int8:?"], {"axis": 8}, "any rank up to 8"),
        refused(["int8:?"], {"axis": [1, 1]}, "name an axis twice"),
    ],
    "concat": [
        Row([["int8:2,-1", "int8:5,3"]], gives=["int8:7,3"]),
        Row([["int8:-1,2", "int8:4,-1"]], {"axis": -1}, gives=["int8:4,-1"]),
        Row([["int8:?", "int8:2,3"]], gives=["int8:-1,3"]),
        Row([["int8:?"]], gives=["int8:?"]),
        refused([["int8:2,3", "int8:2,4"]], {}, "xs[1] has the shape (2, 4)"),
        refused([["int8:2,3", "int8:2"]], {"axis": 1}, "differ only along axis 1"),
        refused([["int8:", "int8:?"]], {}, "out of range"),
        refused([[]], {}, "must hold 1 to 1,024 tensors"),
        refused([["int8:1"] * 1025], {}, "not 1,025"),
        refused([["int8:2", "uint8:2"]], {}, "xs1 is uint8", DTypeError),
        refused(["int8:2"], {}, "xs is a list of tensors", UsageError),
    ],
    "add_n": [
        Row([["int8:2,-1", "int8:?", "int8:-1,3"]], gives=["int8:2,3"]),
        refused([["int8:2,3", "int8:1,3"]], {}, "the shapes in xs must be equal"),
        refused([["bool:2"]], {}, "cannot be bool", DTypeError),
    ],
    "split": [
        Row(["int8:9,2"], {"sizes": [2, -1, 0]}, gives=["int8:2,2", "int8:7,2", "int8:0,2"]),
        Row(["int8:2,-1"], {"sizes": [-1, 3], "axis": 1}, gives=["int8:2,-1", "int8:2,3"]),
        Row(["int8:?"], {"sizes": [1, 2]}, gives=["int8:?", "int8:?"]),
        refused(["int8:9"], {"sizes": [2, 3]}, "do not add up to 9"),
        refused(["int8:9"], {"sizes": [10, -1]}, "do not add up to 9"),
        refused(["int8:9"], {"sizes": [-1, -1]}, "at most one -1", InvalidAttributeError),
        refused(["int8:9"], {"sizes": [11, -2]}, "at least -1", InvalidAttributeError),
        refused(["int8:0"], {"sizes": []}, "must hold 1 to", InvalidAttributeError),
    ],
    "take": [
        Row(["bool:2,-1,4", "int32:5,-1"], {"axis": 1}, gives=["bool:2,5,-1,4"]),
        Row(["bool:2", "uint8:"], gives=["bool:"]),
        Row(["bool:2", "int64:?"], gives=["bool:?"]),
        Row(["bool:2", TensorSpec((2,), "int64", value=[-2, 1])], gives=["bool:2"]),
        refused(["bool:2", TensorSpec((1,), "int8", value=[2])], {}, "is 2", IndexRangeError),
        refused(["bool:0,3", "int64:1"], {}, "no index is in range"),
        refused(["bool:2", "int64:1"], {"axis": 1}, "out of range"),
        refused(["bool:1,1,1,1,1", "int64:1,1,1,1,1"], {}, "rank 9 is past the limit"),
        refused(["bool:2", "float32:1"], {}, "indices cannot be float32", DTypeError),
    ],
    "pad": [
        Row(["int8:2,-1"], {"widths": [[1, 2], [3, 4]]}, gives=["int8:5,-1"]),
        Row(["int8:?"], {"widths": [[1, 2]], "mode": "edge"}, gives=["int8:-1"]),
        Row(["float16:0"], {"widths": [[1, 2]], "value": -np.inf}, gives=["float16:3"]),
        refused(["int8:2,2"], {"widths": [[1, 2]]}, "a pair for each axis"),
        refused(["int8:0"], {"widths": [[1, 0]], "mode": "reflect"}, "widen an empty axis"),
        refused(["int8:9"], {"widths": [[2**38, 0]]}, "past the limit"),
        *(
            refused([f"{dtype}:2"], {"widths": [[1, 1]]} | change, reason, InvalidAttributeError)
            for dtype, change, reason in [
                ("int8", {"widths": [[1]]}, "a list of pairs"),
                ("int8", {"widths": [[-1, 0]]}, "at least 0"),
                ("int8", {"mode": "wrap"}, "one of constant, reflect, edge"),
                ("int8", {"value": 0.5}, "must fit int8"),
                ("uint64", {"value": 2**64}, "must fit uint64"),
                ("float16", {"value": 1e5}, "must fit float16"),
            ]
        ),
    ],
    "reformat": [
        *(
            Row([given], {"src": src, "dst": dst}, gives=[f"int8:{shape}:{dst}"])
            for given, src, dst, shape in [
                ("int8:2,5,-1,7:NCHW", "NCHW", "NCHW4", "2,5,-1,7"),
                ("int8:2,5,6,7:NCHW4", "NCHW4", "NHWC", "2,5,6,7"),
                ("int8:2,6,7,5", "NHWC", "NCHW", "2,5,6,7"),
                ("int8:2,2,6,7,4", "NCHW4", "NCHW", "2,8,6,7"),
                ("int8:?", "NHWC", "NCHW", "-1,-1,-1,-1"),
            ]
        ),
        Row(
            ["int8:2,-1,6,7,4"],
            {"src": "NCHW4", "dst": "NCHW", "channels": 5},
            gives=["int8:2,5,6,7:NCHW"],
        ),
        refused(["int8:2,5,6,7:NHWC"], {"src": "NCHW", "dst": "NHWC"}, "but src is NCHW"),
        refused(["int8:5,6,7"], {"src": "NCHW", "dst": "NHWC"}, "has rank 4"),
        refused(["int8:2,2,6,7,3"], {"src": "NCHW4", "dst": "NHWC"}, "(N, C / 4, H, W, 4)"),
        refused(["int8:1,2,1,1,4"], {"src": "NCHW4", "dst": "NHWC", "channels": 4}, "2 blocks"),
        refused(["int8:?"], {"src": "ND", "dst": "NHWC"}, "one of", InvalidAttributeError),
    ],
}
AXES = st.integers(-4, 3)


@pytest.mark.parametrize("name", TABLES)
def test_table(name):
    check_inference(name, TABLES[name])


def test_the_storage_shape_is_that_of_the_real_result():
    op = gpuops.create("reformat", src="NCHW", dst="NCHW4")
    (spec,) = op.infer(TensorSpec((2, 5, 3, 7), "int8", "NCHW"))
    assert spec.shape == (2, 5, 3, 7)
    assert spec.storage_shape == op(np.ones((2, 5, 3, 7), "int8")).shape == (2, 2, 3, 7, 4)


@given(data=st.data(), shape=shapes())
def test_permute_dims_and_flip(data, shape):
    order = [each - data.draw(st.sampled_from([0, len(shape)])) for each in range(len(shape))]
    axes = data.draw(st.permutations(order) | st.lists(AXES, max_size=4))
    assert_inference_holds(data, "permute_dims", shape, axes=axes)
    assert_inference_holds(data, "flip", shape, axis=axes[:2])


@given(data=st.data(), shape=shapes())
def test_reshape(data, shape):
    wanted = list(data.draw(nearly(tuple(data.draw(st.permutations(shape))))))
    for position in data.draw(st.lists(st.integers(0, 3), max_size=2)):
        wanted[position : position + 1] = [-1]
    assert_inference_holds(data, "reshape", shape, wanted)


@given(data=st.data(), shape=shapes())
def test_broadcast_to(data, shape):
    assert_inference_holds(data, "broadcast_to", data.draw(nearly(shape)), shape)


@given(data=st.data(), shape=shapes(), axis=st.integers(-3, 2))
def test_concat_and_add_n(data, shape, axis):
    members = data.draw(st.lists(nearly(shape), min_size=1, max_size=3))
    assert_inference_holds(data, "concat", members, axis=axis)
    assert_inference_holds(data, "add_n", members)


@given(data=st.data(), shape=shapes(), axis=st.integers(-3, 2))
def test_split(data, shape, axis):
    sizes = data.draw(st.lists(st.integers(0, 2), min_size=1, max_size=2))
    sizes = data.draw(st.sampled_from([sizes, [-1, *sizes], [*sizes, -1]]))
    assert_inference_holds(data, "split", shape, sizes=sizes, axis=axis)


@given(data=st.data(), shape=shapes(), indices=shapes(max_rank=2), axis=st.integers(-3, 2))
def test_take(data, shape, indices, axis):
    assert_inference_holds(data, "take", shape, indices, axis=axis)


@given(data=st.data(), shape=shapes(), indices=shapes(max_rank=2), axis=st.integers(-3, 2))
def test_scatter_add(data, shape, indices, axis):
    own = axis % max(len(shape), 1)
    updates = (*shape[:own], *indices, *shape[own + 1 :])
    indices = data.draw(st.sampled_from([indices, updates]))
    updates = data.draw(nearly(updates))
    assert_inference_holds(data, "scatter_add", shape, indices, updates, axis=axis)


@given(data=st.data(), shape=shapes(), k=st.integers(0, 4), axis=st.integers(-3, 2))
def test_topk(data, shape, k, axis):
    assert_inference_holds(data, "topk", shape, k=k, axis=axis)


@given(data=st.data(), shape=shapes(), mode=st.sampled_from(["constant", "reflect", "edge"]))
def test_pad(data, shape, mode):
    pair, count = st.tuples(*[st.integers(0, 5)] * 2), len(data.draw(nearly(shape)))
    widths = [data.draw(pair) for _ in range(count)]
    assert_inference_holds(data, "pad", shape, widths=widths, mode=mode)


@given(
    data=st.data(),
    shape=shapes(4, 4),
    formats=st.sampled_from([*itertools.product(FORMATS, FORMATS)]),
)
def test_reformat(data, shape, formats):
    src, dst = formats
    stored = data.draw(nearly(TensorSpec(shape, "int8", src).storage_shape))
    channels = data.draw(st.sampled_from([None, shape[1], shape[1] + 1]))
    assert_inference_holds(data, "reformat", stored, src=src, dst=dst, channels=channels)
