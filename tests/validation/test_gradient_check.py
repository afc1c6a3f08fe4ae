"""The gradient check catches wrong gradients, and passes right ones however they are written."""

import numpy as np
import pytest

import gpuops
from gpuops.devices.discovery import get_device
from gpuops.jobs.selection import select_cases
from gpuops.opdef.op import Op
from gpuops.validation.runner import run_case
from tests.helpers import kernel
from tests.validation.faulty_operators import failures


def declare(expression, reference, gradient, inputs="x", dtype="float32", **fields):
    return gpuops.Elementwise(
        "demo",
        expression,
        inputs=list(inputs),
        dtypes=[dtype],
        reference=reference,
        tolerance=gpuops.Tolerance(ulp=4),
        gradient=gradient,
        **fields,
    )


def wrong_inputs(operator):
    return {case.rpartition("grad:")[2] for case in failures(operator, only="grad:")}


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("for_y", "wrong"),
    [("dout * x", set()), ("dout * y", {"y"}), ("x", {"y"}), ("-dout * x", {"y"}), ("0", {"y"})],
)
def test_the_input_with_the_wrong_gradient_is_named(for_y, wrong, dtype):
    operator = declare("x * y", np.multiply, {"x": "dout * y", "y": for_y}, "xy", dtype)
    assert wrong_inputs(operator) == wrong


@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 3e-3), ("float32", 3e-5), ("float64", 1e-7)]
)
def test_a_constant_that_is_slightly_off_is_caught(dtype, error):
    operator = declare("sin(x)", np.sin, f"dout * cos(x) * T({1 + error})", dtype=dtype)
    (message,) = failures(operator, only="grad:").values()
    assert "demo's gradient for x" in message
    assert all(each in message for each in ("The worst is dx[", "dout[", "central differences"))


@pytest.mark.parametrize(
    ("expression", "reference", "gradient", "domain"),
    [
        ("tanh(x)", np.tanh, "dout * (1 - tanh(x) * tanh(x))", gpuops.normal(0, 3)),  # it cancels
        ("sin(x)", np.sin, "dout * cos(x)", gpuops.uniform(1e4, 2e4)),
        ("log(x)", np.log, "dout / x", gpuops.uniform(1e-9, 2e-9)),
        ("x + 1000", lambda x: x + 1000, "dout", gpuops.uniform(-0.01, 0.01)),
        ("sqrt(x)", np.sqrt, "dout / (2 * sqrt(x))", gpuops.uniform(-1, 4)),  # NaN for some
        ("x - floor(x)", lambda x: x % 1, "dout", gpuops.uniform(-40, 40)),  # jumps
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_awkward_but_right_gradients_pass(expression, reference, gradient, domain, dtype):
    dtype = "float32" if "1e-09" in domain.name else dtype
    assert not wrong_inputs(declare(expression, reference, gradient, dtype=dtype, domain=domain))


def test_an_infinity_that_no_input_moves_has_no_slope():
    missing_the_image = gpuops.create("max_pool2d", kernel_size=2, padding=1, dilation=3)
    gpuops.check_gradient(missing_the_image, gpuops.normal().sample((1, 2, 2, 9), "float32"))
    x, infinity = np.float32([800, 900]), "__int_as_float(0x7f800000)"
    leaking = declare(infinity, lambda x: np.full_like(x, np.inf), "dout")
    with pytest.raises(gpuops.ValidationError, match="2 of 2 elements are wrong"):
        gpuops.check_gradient(Op(leaking, {}), x)
    with pytest.raises(gpuops.ValidationError, match="cannot be checked"):
        gpuops.check_gradient(gpuops.create("exp"), x)  # which only overflows


@pytest.mark.parametrize("at_zero", ["0", "dout", "-dout", "7 * dout"])
def test_any_value_at_a_kink_passes(at_zero):
    gradient = f"x == 0 ? {at_zero} : x > 0 ? dout : -dout"
    op = Op(declare("fabs(x)", np.abs, gradient), {})
    gpuops.check_gradient(op, np.float32([-2, 0, 1e-9, 1, 3]))
    with pytest.raises(gpuops.ValidationError, match="cannot be checked"):
        gpuops.check_gradient(op, np.float32([0, 0, 1]))


SQUARES = kernel(
    "const float* x, float* sums, bool* is_big, int rows, int n",
    "for (int r = 0; r < rows; ++r) {"
    "  float sum = 0;"
    "  for (int i = 0; i < n; ++i) sum += x[r * n + i] * x[r * n + i];"
    "  sums[r] = sum, is_big[r] = x[r * n] > 1; }",
)


@pytest.mark.parametrize(
    ("bound", "word"), [("rows * n", None), ("rows * n - 1", "never written"), ("n", "dx[")]
)
def test_a_launcher_is_checked_too_with_several_outputs(bound, word):
    backward = kernel(
        "const float* x, const float* dsums, float* dx, int rows, int n",
        f"for (int i = 0; i < {bound}; ++i) dx[i] = 2 * x[i] * dsums[i / n];",
    )
    operator = gpuops.Operator(
        "squares",
        lambda x, *outputs: SQUARES((1,), (1,), (x, *outputs, *map(np.int32, x.shape))),
        lambda x: [gpuops.TensorSpec(x.shape[:1], each) for each in (x.dtype, "bool")],
        inputs=["x"],
        dtypes=["float32"],
        reference=lambda x: ((x * x).sum(1), x[:, 0] > 1),
        tolerance=gpuops.Tolerance(rtol=1e-5),
        shapes="rows",
        gradient=lambda x, dsums, _, dx: backward(
            (1,), (1,), (x, dsums, dx, *map(np.int32, x.shape))
        ),
    )
    messages = list(failures(operator, only="grad:").values())
    assert [word in each for each in messages] == [True, True] * (word is not None)


@pytest.mark.parametrize(
    ("gradient", "reason"),
    [
        ({"x": "dout"}, "y needs a gradient, or a NoGradient"),
        ({"x": "dout", "y": "dout", "z": "dout"}, "names 'z', which is no input"),
        ({"x": "dout", "y": None}, "needs an expression"),
    ],
)
def test_a_declaration_must_speak_for_every_input(gradient, reason):
    with pytest.raises(gpuops.UsageError, match=reason):
        declare("x + y", np.add, gradient, "xy")


def test_what_has_no_gradient_is_no_pass():
    x = np.float32([1])
    with pytest.raises(gpuops.UsageError, match="needs a reason"):
        gpuops.NoGradient(" ")
    with pytest.raises(gpuops.UsageError, match="declares no gradient"):
        Op(declare("x", np.positive, None), {}).grad((x,), x)
    with pytest.raises(gpuops.UsageError, match="no gradient to check"):
        gpuops.check_gradient(gpuops.create("floor"), x)
    with pytest.raises(gpuops.UsageError, match="empty tensor"):
        gpuops.check_gradient(gpuops.create("exp"), x[:0])


@pytest.mark.parametrize(
    ("expression", "reference", "gradient", "fields"),
    [
        ("clip<T>(x, 0, 6)", lambda x: np.clip(x, 0, 6), "x > 0 ? dout : 0", {"kinks": [0, 6]}),
        ("fabs(x)", np.abs, "dout", {"domain": [gpuops.uniform(1, 2), gpuops.uniform(-2, -1)]}),
    ],
)
def test_every_domain_and_both_sides_of_each_kink_are_checked(
    expression, reference, gradient, fields
):
    assert wrong_inputs(declare(expression, reference, gradient, **fields)) == {"x"}


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("tanh", [[21, 22]]),
        ("erf", [[7]]),
        ("exp", [[1e-7, 2e-7]]),
        ("cos", [[1e-4, 2e-4]]),
        ("sigmoid", [[17, 18, 19]]),
        ("add", [[0.5, 1], [1e6, 2e6]]),
        ("cos_sim", [[0.3, -1.7, 2.1], [0.3, -1.7, 2.1]]),
    ],
)
def test_a_slope_that_is_lost_in_the_references_rounding_is_no_failure(name, inputs):
    gpuops.check_gradient(gpuops.create(name), *map(np.float32, inputs))


def test_nor_is_a_reference_in_float32():
    operator = declare("x * x", lambda x: np.square(x.astype("f4")), "dout * 2 * x")
    assert not wrong_inputs(operator)
    assert wrong_inputs(declare("x * x", operator.reference, "dout * 2.1f * x")) == {"x"}


def general(reference, backward, **fields):
    """Only its gradient is ever launched."""
    launch = kernel("const float* x, const float* dout, float* dx, int n, int step", backward)
    return gpuops.Operator(
        "demo",
        print,
        lambda x: gpuops.TensorSpec(np.shape(reference(np.ones(x.shape))), x.dtype),
        inputs=["x"],
        dtypes=["float32"],
        reference=reference,
        tolerance=gpuops.Tolerance(),
        gradient=lambda x, dout, dx: launch(
            (1,), (1,), (x, dout, dx, np.int32(x.size), np.int32(x.strides[-1] // 4))
        ),
        **fields,
    )


@pytest.mark.parametrize("size", [300, 200_000])
def test_zeros_fail_though_only_one_element_has_a_slope(size):
    operator = general(np.max, "for (int i = 0; i < n; ++i) dx[i] = 0;", shapes=[[(size,)]])
    assert wrong_inputs(operator) == {"x"}


def test_one_wrong_element_is_enough():
    body = "for (int i = 0; i < n; ++i) dx[i] = i == n - 3 ? 0 : 2 * x[i] * dout[i];"
    assert len(failures(general(np.square, body, shapes="flat"), only="grad:")) == 2


def test_each_operand_of_a_strided_gradient_has_strides_of_its_own():
    body = "for (int i = 0; i < n * step; i += step) dx[i] = 2 * x[i] * dout[i];"
    found = failures(general(np.square, body, shapes="flat", strided=True), only="grad:")
    assert {case.split("/")[1] for case in found} == {"x=sliced", "dout=sliced", "out=sliced"}


@pytest.mark.parametrize(
    ("name", "data", "seed"),
    [
        ("clip", "ties", 0),
        ("fuse_mul_add3", "cancelling", 0),
        ("cos_sim", "scaled_rows", 0),
        ("cos_sim", "scaled_rows", 3),
    ],
)
def test_hard_float64_domains_raise_no_false_alarm(name, data, seed):
    cases = [c for c in select_cases([name], "full", []) if c.gradient_of and c.data.label == data]
    cases = [case for case in cases if case.dtype == "float64"]
    assert cases
    for case in cases:
        run_case(case, get_device(), seed)
