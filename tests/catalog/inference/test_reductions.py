import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, check_inference
from gpuops import InferenceCase as Row
from gpuops.numerics.dtypes import ALL_DTYPES, FLOATS, INTEGERS
from tests.catalog.inference.properties import assert_inference_holds, shapes

SAME_FLOAT = {each.name: each.name for each in FLOATS}
SAME_NUMBER = SAME_FLOAT | {each.name: each.name for each in INTEGERS}
WIDENED = SAME_FLOAT | {each.name: "int64" if each.kind == "i" else "uint64" for each in INTEGERS}
RESULTS = {
    **dict.fromkeys(["sum", "prod"], WIDENED),
    **dict.fromkeys(["max", "min"], SAME_NUMBER),
    **dict.fromkeys(["argmax", "argmin"], dict.fromkeys(SAME_NUMBER, "int64")),
    **dict.fromkeys(["mean", "logsumexp", "vector_norm", "var", "std"], SAME_FLOAT),
    **dict.fromkeys(["all", "any"], dict.fromkeys(map(str, ALL_DTYPES), "bool")),
}
ONE_AXIS = {"argmax", "argmin"}
NO_IDENTITY = {"max", "min", *ONE_AXIS}
AXES = st.integers(-4, 3)


def dtype_rows(results, shape):
    for dtype in (each.name for each in ALL_DTYPES):
        if dtype in results:
            yield Row([f"{dtype}:2"], gives=[f"{results[dtype]}:{shape}"])
        else:
            yield Row([f"{dtype}:2"], raises=DTypeError, reason=f"cannot be {dtype};")


@pytest.mark.parametrize("name", RESULTS)
def test_each_reduction(name):
    def gives(shape, result, **attrs):
        return Row([f"float32:{shape}"], attrs, gives=[f"{RESULTS[name]['float32']}:{result}"])

    def refuses(shape, reason, error=ShapeError, **attrs):
        return Row([f"float32:{shape}"], attrs, raises=error, reason=reason)

    rows = [
        *dtype_rows(RESULTS[name], ""),
        gives("", ""),
        gives("2,3,4", "2,4", axis=1),
        gives("2,3,4", "2,3,1", axis=-1, keepdims=True),
        gives("2,-1,4", "1,1,1", keepdims=True),
        gives("-1,3,-1", "-1,3", axis=2),
        gives("0,3", "0", axis=1),
        gives("?", ""),
        gives("?", "?", keepdims=True),
        gives("?", "?", axis=-8),
        gives("1,3,8,8:NHWC", "1,8,8", axis=1),
        refuses("2,3", "axis 2 is out of range for the shape (2, 3)", axis=2),
        refuses("-1,-1", "axis -3 is out of range", axis=-3),
        refuses("", "axis 0 is out of range", axis=0),
        refuses("?", "out of range for any rank up to 8", axis=8),
        refuses("2", "out of range", axis=2**64),
        refuses("2", "'axis' must be int", InvalidAttributeError, axis=0.0),
        refuses("2", "'keepdims' must be bool", InvalidAttributeError, keepdims=1),
    ]
    if name in ONE_AXIS:
        rows.append(refuses("2,3", "must be int | None", InvalidAttributeError, axis=[0]))
    else:
        rows += [
            gives("2,-1,4", "-1", axis=[-1, 0]),
            gives("2,-1", "2,-1", axis=[]),
            refuses("2,3", "name an axis twice", axis=[1, -1]),
            refuses("?", "name an axis twice", axis=[1, 1]),
        ]
    if name in NO_IDENTITY:
        rows += [
            refuses("-1,0", "axis 1 of the shape (-1, 0) is empty"),
            refuses("0,0", "is empty", axis=0),
        ]
    else:
        rows += [gives("3,0", "3", axis=1), gives("0", "")]
    if name in ("var", "std"):
        rows += [
            gives("2", "", correction=2.5),
            refuses("2", "must be at least 0", InvalidAttributeError, correction=-1),
            refuses("2", "must be finite", InvalidAttributeError, correction=float("inf")),
        ]
    check_inference(name, rows)


def test_cumulative_sum():
    check_inference(
        "cumulative_sum",
        [
            *dtype_rows(WIDENED, "2"),
            Row(["int8:-1,0,3"], {"axis": 1}, gives=["int64:-1,0,3"]),
            Row(["float16:?"], {"axis": 7}, gives=["float16:?"]),
            Row(["float16:?"], {"axis": -9}, raises=ShapeError, reason="any rank up to 8"),
            Row(["float16:"], raises=ShapeError, reason="axis -1 is out of range"),
            Row(["float16:2,-1"], {"axis": 2}, raises=ShapeError, reason="out of range"),
            Row(["float16:2"], {"axis": None}, raises=InvalidAttributeError, reason="must be int"),
        ],
    )


@pytest.mark.parametrize("name", RESULTS)
@given(data=st.data(), shape=shapes(), keepdims=st.booleans())
def test_a_reductions_rule_agrees_with_its_reference(name, data, shape, keepdims):
    many = st.nothing() if name in ONE_AXIS else st.lists(AXES, max_size=3)
    axis = data.draw(st.none() | AXES | many)
    assert_inference_holds(data, name, shape, axis=axis, keepdims=keepdims)


@given(st.data(), shapes(), AXES)
def test_so_does_cumulative_sums(data, shape, axis):
    assert_inference_holds(data, "cumulative_sum", shape, axis=axis)
