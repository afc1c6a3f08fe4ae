import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, UsageError, check_inference
from gpuops import InferenceCase as Row
from gpuops.numerics.dtypes import ALL_DTYPES
from gpuops.validation.case_space import attribute_sets
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes
from tests.catalog.samples import ELEMENTWISE

BOOL_RESULTS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
BOOL_RESULTS |= {"isnan", "isinf", "isfinite", "signbit"}
CONVERSIONS = {  # attributes, and the result's dtype
    "astype": ({"dtype": "int8"}, "int8"),
    "quantize": ({"scale": 0.5, "zero_point": 3, "dtype": "int8"}, "int8"),
    "dequantize": ({"scale": 0.5, "zero_point": 3}, "float32"),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_every_elementwise_operator(name):
    operator = ELEMENTWISE[name]
    required = dict(attribute_sets(operator, operator.dtypes[0], ())[0])
    required |= {each: 0 for each in required if each.endswith("zero_point")}  # fits any dtype
    attrs, converted = CONVERSIONS.get(name, (required, None))

    def specs(dtype, first, rest):
        dtypes = [(*each.dtypes, dtype)[0] for each in operator.inputs]
        return [f"{each}:{rest if i else first}" for i, each in enumerate(dtypes)]

    rows, is_unary = [], len(operator.inputs) == 1
    for dtype in ALL_DTYPES:
        if dtype not in operator.dtypes:
            rows.append(Row(specs(dtype, 2, 2), attrs, raises=DTypeError, reason=f"be {dtype};"))
            continue
        result = "bool" if name in BOOL_RESULTS else converted or dtype
        shape = "-1,1" if is_unary else "-1,5"
        rows.append(Row(specs(dtype, "-1,1", 5), attrs, gives=[f"{result}:{shape}"]))
        rows.append(Row(specs(dtype, "?", 5), attrs, gives=[f"{result}:?"]))
    first = operator.dtypes[0]
    rows.append(Row(specs(first, 2, 2) * 2, attrs, raises=UsageError, reason="takes the inputs"))
    if not is_unary:
        rows.append(Row(specs(first, 2, 3), attrs, raises=ShapeError, reason="2 and 3 differ"))
    check_inference(name, rows)


def test_a_format_that_all_inputs_share_is_kept():
    check_inference(
        "add",
        [
            Row(["int8:1,3,8,8:NHWC", "int8:1,3,1,1:NHWC"], gives=["int8:1,3,8,8:NHWC"]),
            Row(["int8:1,3,8,8:NCHW4", "int8:"], gives=["int8:1,3,8,8:NCHW4"]),
            Row(["int8:1,3,8,8:NCHW", "int8:8"], gives=["int8:1,3,8,8"]),
        ],
    )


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


@pytest.mark.parametrize("name", ["negative", "add", "clip", "where", "fuse_mul_add4"])
@given(data=st.data())
def test_broadcasting_agrees_with_the_reference(name, data):
    base = data.draw(shapes())
    assert_inference_holds(data, name, *(data.draw(nearly(base)) for _ in ELEMENTWISE[name].inputs))


@given(data=st.data())
def test_select_agrees_with_its_reference(data):
    base = data.draw(shapes())
    assert_inference_holds(data, "select", data.draw(st.sampled_from([base, base[:1]])), base, base)


@given(data=st.data())
def test_cos_sim_agrees_with_its_reference(data):
    base, width = data.draw(shapes(max_rank=3)), data.draw(st.integers(0, 3))
    assert_inference_holds(data, "cos_sim", (*base, width), (*data.draw(nearly(base)), width))
