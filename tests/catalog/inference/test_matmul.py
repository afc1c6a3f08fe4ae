from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, check_inference
from gpuops import InferenceCase as Row
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes

A, B = {"transpose_a": True}, {"transpose_b": True}


def test_results():
    rows = [
        ("2,3", "3,4", {}, "2,4"),
        ("3", "3", {}, ""),
        ("3", "5,3,4", {}, "5,4"),
        ("5,2,3", "3", {}, "5,2"),
        ("7,1,2,3", "5,3,4", {}, "7,5,2,4"),
        ("2,0", "0,4", {}, "2,4"),
        ("3,2", "3,4", A, "2,4"),
        ("2,3", "4,3", B, "2,4"),
        ("6,3,2", "3", A | B, "6,2"),
        ("-1,3", "-1,4", {}, "-1,4"),
        ("-1,2,-1", "5,3,-1", {}, "5,2,-1"),
        ("-1,2,3", "1,3,4", {}, "-1,2,4"),
        ("-1", "-1", {}, ""),
        ("?", "3,4", {}, "?"),
        ("3", "?", {}, "?"),
    ]
    check_inference(
        "matmul",
        [
            Row([f"float16:{a}", f"float16:{b}"], attrs, gives=[f"float16:{result}"])
            for a, b, attrs, result in rows
        ],
    )


def test_refusals():
    rows = [
        ("2,3", "4,5", {}, "the inner extents 3 and 4 differ"),
        ("2,1", "4,5", {}, "the inner extents 1 and 4 differ"),
        ("2,3", "3,4", A, "(3, 2) and (3, 4) after transposing"),
        ("3", "4", {}, "3 and 4 differ"),
        ("-1,3", "2,-1", {}, "3 and 2 differ"),
        ("2,-1,-1", "3,-1,-1", {}, "cannot broadcast"),
        ("", "3", {}, "need an axis"),
        ("?", "", {}, "need an axis"),
        ("1048576,1", "1,1048576", {}, "past the limit"),
    ]
    square = ["float32:2,2"] * 2
    check_inference(
        "matmul",
        [
            *(
                Row([f"float32:{a}", f"float32:{b}"], attrs, raises=ShapeError, reason=reason)
                for a, b, attrs, reason in rows
            ),
            Row(["int32:2,2"] * 2, raises=DTypeError, reason="cannot be int32"),
            Row(["float32:2", "float16:2"], raises=DTypeError, reason="share one dtype"),
            Row(square, {"transpose_a": 1}, raises=InvalidAttributeError, reason="must be bool"),
        ],
    )


@given(shapes(), st.booleans(), st.booleans(), st.data())
def test_inference_agrees_with_numpy(a, transpose_a, transpose_b, data):
    inner = a[-2:][:1] if transpose_a else a[-1:]
    matrix = (*inner, *data.draw(shapes(max_rank=1)))
    b = data.draw(nearly((*a[:-2], *(matrix[::-1] if transpose_b else matrix))))
    assert_inference_holds(data, "matmul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
