from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, check_inference
from gpuops import InferenceCase as Row
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes


def halves(*extents):
    return [f"float16:{each}" for each in extents]


def test_attention():
    plain = halves(*["2,4,5,8"] * 3)

    def refused(reason, *extents):
        return Row(halves(*extents), raises=ShapeError, reason=reason)

    check_inference(
        "attention",
        [
            Row(halves("2,6,5,8", "2,2,7,8", "2,3,7,4"), {"causal": True}, gives=halves("2,6,5,4")),
            Row(halves("1,4,0,0", "3,4,0,0", "1,1,0,9"), gives=halves("3,4,0,9")),
            Row(halves("-1,4,-1,8", "2,-1,7,-1", "?"), gives=halves("2,4,-1,-1")),
            Row(halves("?", "?", "?"), gives=halves("-1,-1,-1,-1")),
            refused("(batch, heads, length, size)", "4,5,8", "?", "?"),
            refused("one size, but have 8 and 9", "1,1,5,8", "1,1,5,9", "?"),
            refused("one length, but have 5 and 6", "?", "1,1,5,8", "1,1,6,8"),
            refused("4 heads must be a multiple of k's 3", "1,4,5,8", "1,3,5,8", "?"),
            refused("multiple of v's 0", "1,4,5,8", "?", "1,0,5,8"),
            refused("equal or 1, but are 2, 3, -1", "2,1,5,8", "3,1,5,8", "?"),
            refused("limit is 2,147,418,112", "1,1,2147418113,1", "?", "?"),
            Row(plain, {"scale": float("nan")}, raises=InvalidAttributeError, reason="at least"),
            Row(plain, {"causal": 1}, raises=InvalidAttributeError, reason="must be bool"),
            Row([*plain[:2], "float32:?"], raises=DTypeError, reason="share one dtype"),
        ],
    )


@given(st.data(), shapes(4, 4, (1, 2, 4)), st.booleans())
def test_attention_agrees_with_its_reference(data, q, causal):
    (batch, heads, _, size), keys = q, data.draw(st.integers(0, 3))
    batches, groups = st.sampled_from([batch, 1, 3]), st.sampled_from([heads, 1])
    k = (data.draw(batches), data.draw(groups), keys, data.draw(st.sampled_from([size, size, 3])))
    v = (data.draw(batches), data.draw(groups), keys, 5)
    assert_inference_holds(data, "attention", q, k, v, causal=causal)


def test_rope():
    def row(x, positions, **outcome):
        return Row([f"float16:{x}", f"int32:{positions}"], **outcome)

    check_inference(
        "rope",
        [
            row("2,4,5,8", "2,1,5", gives=halves("2,4,5,8")),
            row("-1,-1,-1,-1", "1,5", gives=halves("-1,-1,5,-1")),
            row("3,0", "?", gives=halves("3,0")),
            row("?", "5", gives=halves("?")),
            row("5,7", "5", raises=ShapeError, reason="even extent"),
            row("", "", raises=ShapeError, reason="even extent"),
            row("1,8", "5", raises=ShapeError, reason="must broadcast to the leading axes"),
            row("5,8", "1,5", raises=ShapeError, reason="must broadcast to the leading axes"),
            row("5,8", "5", attrs={"base": 0}, raises=InvalidAttributeError, reason="at least"),
            Row(halves("5,8", "5"), raises=DTypeError, reason="positions cannot be float16"),
        ],
    )


@given(st.data(), shapes(1))
def test_rope_agrees_with_its_reference(data, x):
    assert_inference_holds(data, "rope", x, data.draw(nearly(x[:-1])))


def test_cross_entropy():
    def row(logits, labels, **outcome):
        return Row([f"float16:{logits}", f"int64:{labels}"], **outcome)

    check_inference(
        "cross_entropy",
        [
            row("-1,5,100", "2,-1", gives=halves("2,5")),
            row("100", "", gives=halves("")),
            row("?", "7", gives=halves("7")),
            row("7,0", "?", gives=halves("7")),
            row("", "", raises=ShapeError, reason="need a last axis"),
            row("7,100", "1", raises=ShapeError, reason="must be equal, but are (7,) and (1,)"),
            Row(halves("7,100", "7"), raises=DTypeError, reason="labels cannot be float16"),
        ],
    )


@given(st.data(), shapes(0, 3), st.integers(1, 3))
def test_cross_entropy_agrees_with_its_reference(data, rows, classes):
    assert_inference_holds(data, "cross_entropy", (*rows, classes), rows)
