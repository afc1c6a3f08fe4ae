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


def test_scaled_matmul():
    def row(shapes, attrs=None, a="float8_e4m3fn", scale="float32", **verdict):
        dtypes = a, "float8_e5m2", scale, "float32"
        return Row(list(map("{}:{}".format, dtypes, shapes.split("|"))), attrs or {}, **verdict)

    refusals = {
        "2,3|4,5||": "the inner extents 3 and 4 differ",
        "1,2,3|3,5||": "a must be a matrix",
        "2,3|3||": "b must be a matrix",
        "2,3|3,5|2|": "scale_a must hold one number, or have the shape (2, 1)",
        "2,3|3,5|1,2|": "one for each row",
        "1,3|3,5|2,1|": "one for each row",
        "2,3|3,5||1,4": "scale_b must hold one number, or have the shape (1, 5)",
        "2,3|3,5||1,1,1": "scale_b must hold one number",
    }
    check_inference(
        "scaled_matmul",
        [
            row("2,3|3,5||1", gives=["float32:2,5"]),
            row("2,3|3,5|2,1|1,1", {"dtype": "bfloat16"}, gives=["bfloat16:2,5"]),
            row("?|-1,-1|2,-1|-1,5", gives=["float32:2,5"]),
            row("-1,3|3,5|1,1|?", gives=["float32:-1,5"]),
            *(row(shapes, raises=ShapeError, reason=why) for shapes, why in refusals.items()),
            row("2,3|3,5||", a="float16", raises=DTypeError, reason="a cannot be float16"),
            row("2,3|3,5||", scale="float64", raises=DTypeError, reason="cannot be float64"),
            row("2,3|3,5||", {"dtype": "int8"}, raises=InvalidAttributeError, reason="one of"),
        ],
    )


@given(shapes(), st.booleans(), st.booleans(), st.data())
def test_inference_agrees_with_numpy(a, transpose_a, transpose_b, data):
    inner = a[-2:][:1] if transpose_a else a[-1:]
    matrix = (*inner, *data.draw(shapes(max_rank=1)))
    b = data.draw(nearly((*a[:-2], *(matrix[::-1] if transpose_b else matrix))))
    assert_inference_holds(data, "matmul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
