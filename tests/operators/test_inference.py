import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuops
from gpuops import DTypeError, InvalidAttributeError, ShapeError, TensorSpec, check_inference
from gpuops import InferenceCase as Row
from gpuops.core.spec import could_be


@pytest.mark.parametrize("name", ["add", "multiply", "divide"])
def test_broadcasting(name):
    check_inference(
        name,
        [
            Row(["float32:4,1", "float32:5"], gives=["float32:4,5"]),
            Row(["float16:", "float16:"], gives=["float16:"]),
            Row(["float32:0,1", "float32:1,3"], gives=["float32:0,3"]),
            Row(["float32:-1,64", "float32:8,1"], gives=["float32:8,64"]),
            Row(["float32:-1,-1,-1", "float32:1,-1,0"], gives=["float32:-1,-1,0"]),
            Row(["float32:?", "float32:3"], gives=["float32:?"]),
            Row(["float32:-1,2", "float32:3"], raises=ShapeError, reason="extents 2 and 3 differ"),
            Row(["float32:2", "float64:2"], raises=DTypeError, reason="share one dtype"),
            Row(["bool:2", "bool:2"], raises=DTypeError, reason="x cannot be bool"),
        ],
    )


def test_exp():
    check_inference(
        "exp",
        [
            Row(["bfloat16:-1,3"], gives=["bfloat16:-1,3"]),
            Row(["float64:?"], gives=["float64:?"]),
            Row(["int32:2"], raises=DTypeError, reason="it takes float16, bfloat16"),
        ],
    )


def test_select():
    check_inference(
        "select",
        [
            Row(["bool:2,3", "int8:2,3", "int8:2,3"], gives=["int8:2,3"]),
            Row(["uint8:2", "bool:-1,3", "bool:-1,-1"], gives=["bool:2,3"]),
            Row(["bool:-1,3", "int8:2,-1", "int8:?"], gives=["int8:2,3"]),
            Row(["bool:2,3", "int8:?", "int8:?"], gives=["int8:2,3"]),
            Row(["bool:", "int8:?", "int8:?"], gives=["int8:"]),
            Row(["bool:2", "int8:?", "int8:?"], gives=["int8:?"]),
            Row(["bool:?", "int8:4", "int8:-1"], gives=["int8:4"]),
            Row(["bool:3", "int8:2,3", "int8:2,3"], raises=ShapeError, reason="x's axis 0"),
            Row(["bool:1", "int8:", "int8:"], raises=ShapeError, reason="cond must have"),
            Row(["bool:2,1", "int8:2,3", "int8:2,3"], raises=ShapeError, reason="cond must have"),
            Row(
                ["bool:2", "int8:2,3", "int8:2,1"],
                raises=ShapeError,
                reason="x and y must be equal",
            ),
            Row(["int8:2", "int8:2", "int8:2"], raises=DTypeError, reason="cond cannot be int8"),
        ],
    )


def test_cos_sim():
    pair = ["float32:5,64", "float32:64"]
    check_inference(
        "cos_sim",
        [
            Row(pair, {"scale": 3.3}, gives=["float32:5"]),
            Row(["float32:-1,64", "float32:1,64"], gives=["float32:-1"]),
            Row(["float16:3,1,-1", "float16:4,7"], gives=["float16:3,4"]),
            Row(["float32:7", "float32:7"], gives=["float32:"]),
            Row(["float32:?", "float32:2,7"], gives=["float32:?"]),
            Row(["float32:?", "float32:"], raises=ShapeError, reason="need a last axis"),
            Row(["float32:2,7", "float32:2,1"], raises=ShapeError, reason="last axes"),
            Row(["float32:2,7", "float32:3,7"], raises=ShapeError, reason="cannot broadcast"),
            Row(pair, {"scale": 0}, raises=InvalidAttributeError, reason="must be above 0"),
            Row(pair, {"eps": -1}, raises=InvalidAttributeError, reason="must be at least 0"),
        ],
    )


@pytest.mark.parametrize("name", ["add", "select", "cos_sim"])
@given(data=st.data())
def test_hiding_extents_never_contradicts_the_real_shape(name, data):
    op, dtypes = gpuops.create(name), ["bool"] * (name == "select") + ["float32"] * 2
    base = data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=3).map(tuple))
    smaller = {
        "add": tuple(min(each, 1) for each in base),
        "select": base[:1],
        "cos_sim": base[-1:],
    }
    shapes = [data.draw(st.sampled_from([base, smaller[name]])), *[base] * (len(dtypes) - 1)]
    hidden = [
        data.draw(st.none() | st.tuples(*(st.sampled_from([each, -1]) for each in shape)))
        for shape in shapes
    ]
    real = op(*map(np.ones, shapes, dtypes)).shape
    assert op.infer(*map(TensorSpec, shapes, dtypes))[0].shape == real
    assert could_be(op.infer(*map(TensorSpec, hidden, dtypes))[0].shape, real)
