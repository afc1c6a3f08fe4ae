import inspect

import numpy as np
import pytest

import gpuops
from gpuops import ops

pytestmark = pytest.mark.usefixtures("scratch_registry")


def declare(name="twice", expression="x + x", **changes):
    fields = {
        "inputs": ["x"],
        "dtypes": ["float32"],
        "reference": lambda x, **_: x + x,
        "tolerance": gpuops.Tolerance(ulp=0),
    }
    return gpuops.Elementwise(name, expression, **fields | changes)


def test_a_users_operator_is_listed_created_and_called_like_the_others():
    gpuops.register(declare(attrs={"unused": gpuops.Attr(list[str], [])}))
    assert "twice" in gpuops.operators() == sorted(gpuops.operators()) == dir(ops)
    assert ops.twice(np.float32([1, 2])).tolist() == [2, 4]
    assert str(inspect.signature(ops.twice)) == "(x, /, *, unused=(), out=None, device=None)"


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(gpuops.UnknownOperatorError) as caught:
        gpuops.create("devide")
    assert str(caught.value) == "unknown operator 'devide'; did you mean 'divide'?"
    with pytest.raises(AttributeError, match="did you mean 'cos_sim'"):
        ops.cossim  # noqa: B018


def test_a_duplicate_name_is_refused_and_the_first_stays():
    with pytest.raises(gpuops.UsageError, match="'exp' is already registered"):
        gpuops.register(declare("exp"))
    assert ops.exp(np.float32(0)) == 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"name": "a b"}, "is not a name"),
        ({"name": "x(){}//"}, "is not a name"),
        ({"name": "lambda"}, "Python keyword"),
        ({"expression": " "}, "needs an expression"),
        ({"inputs": "x"}, "list of names"),
        ({"inputs": []}, "needs an input"),
        ({"inputs": ["x", "x"]}, "must all differ"),
        ({"dtypes": "float32"}, "must be a list"),
        ({"dtypes": ["flaot32"]}, "did you mean 'float32'"),
        ({"tolerance": {"float64": gpuops.Tolerance()}}, "float32 needs a Tolerance"),
        ({"tolerance": 1e-5}, "needs a Tolerance"),
        ({"attrs": {"out": gpuops.Attr(int, 0)}}, "keywords of every call"),
        ({"attrs": {"n": 3}}, "must be an Attr"),
        ({"domain": (1, 5)}, "must be a distribution"),
        ({"shapes": "row"}, "did you mean 'rows'"),
        ({"expression": "x + s", "attrs": {"s": gpuops.Attr(str, "")}}, "bool, int and float"),
    ],
)
def test_a_bad_declaration_says_what_is_wrong(changes, reason):
    with pytest.raises(gpuops.GpuopsError, match=reason):
        declare(**changes)


def test_a_mistake_in_an_expression_shows_the_expression():
    gpuops.register(declare(expression="x + nope"))
    with pytest.raises(gpuops.CompileError, match=r"return x \+ nope;"):
        ops.twice(np.float32([1]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_attributes_reach_the_kernel_and_the_reference_as_the_same_values(dtype):
    attrs = {"gain": gpuops.Attr(float), "flip": gpuops.Attr(bool), "name": gpuops.Attr(int)}
    gpuops.register(
        declare(
            expression="x * gain > (flip ? -name : name)",
            reference=lambda x, gain, flip, name: x * gain > (-name if flip else name),
            dtypes=[dtype],
            output="bool",
            attrs=attrs,
        )
    )
    # This gain is above 1 only as a double.
    op, x = gpuops.create("twice", gain=1 + 2**-40, flip=True, name=-2), np.array([1, 2, 3], dtype)
    assert op(x).tolist() == op.reference(x).tolist() == [False, dtype == "float64", True]
    with pytest.raises(gpuops.InvalidAttributeError, match="must fit int64"):
        ops.twice(x, gain=1, flip=True, name=2**70)


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (gpuops.UnknownOperatorError, KeyError),
        (gpuops.InvalidAttributeError, ValueError),
        (gpuops.ShapeError, ValueError),
        (gpuops.DTypeError, TypeError),
        (gpuops.UsageError, ValueError),
        (gpuops.CompileError, RuntimeError),
        (gpuops.DeviceError, RuntimeError),
        (gpuops.KernelFault, RuntimeError),
        (gpuops.StateError, RuntimeError),
        (gpuops.ValidationError, AssertionError),
    ],
)
def test_errors_derive_from_the_base_and_from_a_builtin(error, builtin):
    assert issubclass(error, gpuops.GpuopsError)
    assert issubclass(error, builtin)
