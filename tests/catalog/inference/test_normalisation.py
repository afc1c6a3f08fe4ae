import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, UsageError, check_inference
from gpuops import InferenceCase as Row
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes

SOFTMAXES, NORMS = ["softmax", "log_softmax"], {"layer_norm": 2, "rms_norm": 1}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax(name):
    x = ["float32:2,7"]
    check_inference(
        name,
        [
            Row(x, gives=x),
            Row(["bfloat16:-1,0,5"], {"axis": -3}, gives=["bfloat16:-1,0,5"]),
            Row(["float16:?"], {"axis": 7}, gives=["float16:?"]),
            Row(["float16:?"], {"axis": 8}, raises=ShapeError, reason="any rank up to 8"),
            Row(["float32:"], raises=ShapeError, reason="axis -1 is out of range"),
            Row(x, {"axis": 2}, raises=ShapeError, reason="axis 2 is out of range"),
            Row(x, {"axis": 2**64}, raises=ShapeError, reason="out of range"),
            Row(x, {"axis": [0]}, raises=InvalidAttributeError, reason="must be int"),
            Row(["int32:2,7"], raises=DTypeError, reason="cannot be int32"),
        ],
    )


@pytest.mark.parametrize("name", NORMS)
def test_norms(name):
    def specs(x, weight):
        return [f"float32:{x}", *[f"float32:{weight}"] * NORMS[name]]

    plain = specs("4,8", "8")
    check_inference(
        name,
        [
            Row(plain, {"eps": 0}, gives=["float32:4,8"]),
            Row(specs("-1,-1,5", "3,-1"), gives=["float32:-1,3,5"]),
            Row(specs("3,0", "3,0"), gives=["float32:3,0"]),
            Row(specs("4,-1", "?"), gives=["float32:4,-1"]),
            Row(specs("?", "8"), gives=["float32:?"]),
            Row(specs("4,8", "1"), raises=ShapeError, reason="last axes of x"),
            Row(specs("4,8", "4"), raises=ShapeError, reason="last axes of x"),
            Row(specs("-1", "-1,-1"), raises=ShapeError, reason="last axes of x"),
            Row(specs("4,8", ""), raises=ShapeError, reason="need an axis"),
            Row(specs("", "?"), raises=ShapeError, reason="need an axis"),
            Row(plain, {"eps": -1}, raises=InvalidAttributeError, reason="at least 0"),
            Row(plain, {"eps": 1e31}, raises=InvalidAttributeError, reason="at most 1e+30"),
            Row(["float16:4,8", *plain[1:]], raises=DTypeError, reason="share one dtype"),
            Row(plain[:-1], raises=UsageError, reason="it takes the inputs"),
        ],
    )


def test_the_bias_has_the_weights_shape():
    def specs(*texts):
        return [f"float64:{each}" for each in texts]

    check_inference(
        "layer_norm",
        [
            Row(specs("2,-1,-1", "3,-1", "-1,5"), gives=specs("2,3,5")),
            Row(specs("2,-1", "?", "5"), gives=specs("2,5")),
            Row(specs("2,5", "5", "2,5"), raises=ShapeError, reason="weight and bias"),
            Row(specs("?", "5", "1"), raises=ShapeError, reason="weight and bias"),
        ],
    )


@pytest.mark.parametrize("name", SOFTMAXES)
@given(data=st.data())
def test_softmax_agrees_with_its_reference(name, data):
    assert_inference_holds(data, name, data.draw(shapes()), axis=data.draw(st.integers(-4, 4)))


@pytest.mark.parametrize("name", NORMS)
@given(data=st.data())
def test_norms_agree_with_their_references(name, data):
    leading, span = data.draw(shapes(max_rank=2)), data.draw(shapes(max_rank=3))
    weights = [data.draw(nearly(span)) for _ in range(NORMS[name])]
    assert_inference_holds(data, name, (*leading, *span), *weights)
