"""Values that the operators' definitions spell out, through both kernels and references."""

from math import inf, nan, pi

import numpy as np
import pytest

import gpuops
from gpuops.numerics.ulp import ulp_distance
from tests.catalog import oracles
from tests.catalog.samples import ELEMENTWISE, assert_none, assert_same

MAX, BELOW_HALF = np.finfo(np.float64).max, 0.49999999999999994
MIN_64, MAX_64 = -(2**63), 2**63 - 1

# The results at -inf, -0, +0 and +inf.
LIMITS = {
    "abs": (inf, 0.0, 0.0, inf),
    "negative": (inf, 0.0, -0.0, -inf),
    "sign": (-1, 0.0, 0.0, 1),
    "square": (inf, 0.0, 0.0, inf),
    "reciprocal": (-0.0, -inf, inf, 0.0),
    "sqrt": (nan, -0.0, 0.0, inf),
    "rsqrt": (nan, -inf, inf, 0.0),
    **dict.fromkeys(["exp", "exp2"], (0.0, 1, 1, inf)),
    **dict.fromkeys(["expm1", "elu"], (-1, -0.0, 0.0, inf)),
    **dict.fromkeys(["log", "log2", "log10"], (nan, -inf, -inf, inf)),
    "log1p": (nan, -0.0, 0.0, inf),
    **dict.fromkeys(["sin", "tan", "asin", "atanh", "erfinv"], (nan, -0.0, 0.0, nan)),
    "cos": (nan, 1, 1, nan),
    "acos": (nan, pi / 2, pi / 2, nan),
    "atan": (-pi / 2, -0.0, 0.0, pi / 2),
    "cosh": (inf, 1, 1, inf),
    "acosh": (nan, nan, nan, inf),
    **dict.fromkeys(["tanh", "erf"], (-1, -0.0, 0.0, 1)),
    "erfc": (2, 1, 1, 0.0),
    "erfcinv": (nan, inf, inf, nan),
    **dict.fromkeys(["cbrt", "sinh", "asinh", "fast_tanh", "leaky_relu"], (-inf, -0.0, 0.0, inf)),
    **dict.fromkeys(["ceil", "floor", "trunc", "round", "round_away"], (-inf, -0.0, 0.0, inf)),
    "relu": (0.0, 0.0, 0.0, inf),
    "relu6": (0.0, 0.0, 0.0, 6),
    **dict.fromkeys(["sigmoid", "hardsigmoid"], (0.0, 0.5, 0.5, 1)),
    **dict.fromkeys(["silu", "gelu", "gelu_tanh", "hardswish"], (-0.0, -0.0, 0.0, inf)),
}

# Each row holds the inputs, and then the result.
FLOAT64 = {
    "add": [(inf, -inf, nan), (-0.0, -0.0, -0.0), (1, -1, 0.0)],
    "multiply": [(inf, 0, nan), (-1e-200, 1e-200, -0.0)],
    "divide": [(1, -0.0, -inf), (0, 0, nan), (inf, inf, nan), (-1, inf, -0.0)],
    "squared_difference": [(inf, inf, nan), (inf, -inf, inf), (1, 1, 0.0)],
    "maximum": [(0.0, -0.0, 0.0), (-0.0, 0.0, 0.0), (-inf, 1, 1)],
    "minimum": [(0.0, -0.0, -0.0), (-0.0, 0.0, -0.0), (inf, 1, 1)],
    "clip": [(0, 2, 1, 1), (5, -inf, inf, 5), (-0.0, 0.0, 1, 0.0)],
    "round": [(0.5, 0.0), (1.5, 2), (2.5, 2), (-0.5, -0.0), (-2.5, -2)],
    "round_away": [(0.5, 1), (2.5, 3), (-2.5, -3), (-BELOW_HALF, -0.0), (2**52 + 1, 2**52 + 1)],
    "ceil": [(-0.5, -0.0)],
    "floor_divide": [
        *[(1.0, 0.1, 9), (-7, 2, -4), (1, 0, inf), (0, 0, nan), (0.0, -1, -0.0)],
        *[(1, inf, 0.0), (-1, inf, -1), (inf, 1, nan)],
    ],
    "remainder": [
        *[(-7, 2, 1), (7, -2, -1), (4, -2, -0.0), (-4, 2, 0.0)],
        *[(1, 0, nan), (inf, 1, nan), (1, inf, 1), (-1, inf, inf)],
    ],
    "fmod": [(-7, 2, -1), (7, -2, 1), (-4, 2, -0.0), (1, 0, nan), (inf, 1, nan), (-1, inf, -1)],
    "pow": [
        *[(nan, 0, 1), (1, nan, 1), (0, 0, 1), (-1, inf, 1), (-8, 1 / 3, nan)],
        *[(-0.0, -3, -inf), (-inf, 3, -inf), (-inf, -3, -0.0), (-inf, 0.5, inf), (0.5, inf, 0.0)],
    ],
    "hypot": [(inf, nan, inf), (nan, -inf, inf), (MAX, 1, MAX), (MAX, MAX, inf)],
    "atan2": [(0.0, -0.0, pi), (-0.0, -1, -pi), (-0.0, 0.0, -0.0), (inf, inf, pi / 4)],
    "copysign": [(1, -0.0, -1), (-inf, 0.0, inf), (1, -nan, -1), (nan, 1, nan)],
    "logaddexp": [(inf, inf, inf), (-inf, -inf, -inf), (-inf, 2, 2), (MAX, -MAX, MAX)],
    "log1p": [(-1, -inf), (-2, nan)],
    "atanh": [(1, inf), (-1, -inf)],
    "erfinv": [(1, inf), (-1, -inf), (1.5, nan)],
    "erfcinv": [(1, 0.0), (2, -inf), (2.5, nan)],
    "softplus": [(-inf, 0.0), (inf, inf), (MAX, MAX)],
    "logsigmoid": [(-inf, -inf), (inf, -0.0), (-MAX, -MAX)],
    "hardsigmoid": [(-3, 0.0), (3, 1)],
    "hardswish": [(-3, -0.0), (3, 3), (MAX, MAX)],
    "gelu": [(-40, -0.0), (MAX, MAX)],
    "gelu_tanh": [(-25, -0.0), (MAX, MAX)],
    "prelu": [(2, nan, 2), (-2, 3, -6), (0.0, -1, -0.0), (0, inf, nan), (nan, 1, nan)],
    "equal": [(nan, nan, False), (0.0, -0.0, True), (inf, inf, True)],
    "not_equal": [(nan, nan, True), (0.0, -0.0, False)],
    **{
        name: [(nan, 1, False), (1, nan, False), (-0.0, 0.0, False)] for name in ("less", "greater")
    },
    "less_equal": [(nan, 1, False), (0.0, -0.0, True)],
    "greater_equal": [(nan, 1, False), (-0.0, 0.0, True)],
    "switch_gt0": [(1, -0.0, -0.0), (0, 5, 0.0), (nan, 5, 0.0), (-1, nan, 0.0)],
    "cond_leq_mov": [(1, 1, 5, 5), (2, 1, nan, 0.0), (nan, 1, 5, 0.0)],
    "cond_lt_mov": [(1, 1, 5, 0.0), (0, 1, 5, 5), (1, nan, 5, 0.0)],
    "fuse_add_relu": [(inf, -inf, nan), (-0.0, -0.0, 0.0)],
    "fuse_add_sigmoid": [(-MAX, -MAX, 0.0), (inf, 1, 1)],
    "fuse_add_tanh": [(-MAX, -MAX, -1), (inf, -inf, nan)],
    "fuse_add_hardswish": [(-MAX, -MAX, -0.0), (inf, 1, inf)],
    "fuse_mul_add3": [(1 + 2**-52, 1 - 2**-52, -1, -(2**-104)), (MAX, 2, -MAX, MAX)],
    "fuse_mul_add4": [
        *[(1 + 2**-52, 1 - 2**-52, -1, 1, -(2**-104)), (-1, 1, 1 + 2**-52, 1 - 2**-52, -(2**-104))],
        *[(MAX, 3, MAX, -2, MAX), (inf, 1, MAX, -MAX, inf), (inf, 1, inf, -1, nan)],
    ],
    "abs_grad": [(0.0, 2, -2), (-0.0, 2, -2), (inf, 2, 2), (-inf, 2, -2)],
    "sigmoid_grad": [(0.25, 16, 3), (inf, 1, -inf)],
    "tanh_grad": [(0.5, 4, 3), (-inf, 1, -inf)],
    "relu6_grad": [(0, 2, 0.0), (6, 2, 0.0), (3, 2, 2), (inf, 2, 0.0)],
    "hardsigmoid_grad": [(-3, 6, 0.0), (3, 6, 0.0), (0, 6, 1), (inf, 6, 0.0)],
    "hardswish_grad": [(-3, 2, -1), (3, 2, 3), (-inf, 2, 0.0), (inf, 2, 2)],
    "fast_tanh_grad": [(0, 2, 2), (3, 2, 0.0), (inf, 9, 1), (-inf, 9, 1)],
    "softplus_grad": [(-inf, 2, 0.0), (0, 2, 1), (inf, 2, 2)],
    "silu_grad": [(-inf, 2, -0.0), (0, 2, 1), (inf, 2, 2)],
    "gelu_grad": [(-inf, 2, -0.0), (0, 2, 1), (inf, 2, 2)],
    "prelu_grad": [(1, 2, nan, 2), (0, 2, 3, 6), (nan, 2, 3, 6)],
    "asinh_grad": [(inf, 1, 0.0), (-(2.0**600), 2.0**600, 1)],
    "acosh_grad": [(1, 1, inf), (0.5, 1, nan), (-1.25, 3, 4), (inf, 1, 0.0)],
    "atanh_grad": [(1, 1, inf), (-1, 1, inf), (3, 8, -1), (inf, 1, -0.0)],
}

INT64 = {
    "abs": [(MIN_64, MIN_64)],
    "floor_divide": [(-7, 2, -4), (7, 0, 0), (MIN_64, -1, MIN_64)],
    "trunc_divide": [(-7, 2, -3), (7, 0, 0), (MIN_64, -1, MIN_64)],
    "remainder": [(-7, 2, 1), (7, -2, -1), (7, 0, 0), (MIN_64, -1, 0)],
    "fmod": [(-7, 2, -1), (7, -2, 1), (7, 0, 0), (MIN_64, -1, 0)],
    "pow": [
        *[(2, -1, 0), (0, -1, 0), (1, -5, 1), (-1, -5, -1), (-1, MIN_64, 1)],
        *[(0, 0, 1), (3, 39, 3**39), (2, 63, MIN_64), (2, 64, 0)],
    ],
    "bitwise_left_shift": [(1, 63, MIN_64), (1, 64, 0), (1, -1, 0), (1, 2**32, 0)],
    "bitwise_right_shift": [(-8, 1, -4), (-8, 64, -1), (-8, -1, -1), (8, 64, 0), (8, 2**32, 0)],
    "rmulh": [(MIN_64, MIN_64, MAX_64), (MIN_64, MAX_64, -MAX_64), (2**62, 1, 1), (2**62, -1, 0)],
    "add_saturate": [(MAX_64, 1, MAX_64), (MIN_64, -1, MIN_64)],
    "subtract_saturate": [(0, MIN_64, MAX_64), (MIN_64, 1, MIN_64)],
    "abs_grad": [(0, 2, -2)],
}

UINT8 = {
    "add": [(255, 1, 0)],
    "trunc_divide": [(254, 255, 0), (7, 0, 0)],
    "bitwise_left_shift": [(255, 7, 128), (1, 8, 0)],
    "bitwise_right_shift": [(255, 7, 1), (255, 8, 0)],
    "rmulh": [(255, 255, 254), (128, 1, 1), (127, 1, 0)],
    "subtract_saturate": [(1, 2, 0)],
}

_SCALES = {"x_scale": 0.5, "y_scale": 0.5, "out_scale": 1.0, "out_zero_point": 1}
# The operator, its inputs' dtype, its attributes, and rows.
CONVERSIONS = [
    ("astype", "float32", {"dtype": "int32"}, [(nan, 0), (-1.9, -1), (2**31, 2**31 - 1)]),
    ("astype", "float64", {"dtype": "int64"}, [(nan, 0), (inf, MAX_64), (-inf, MIN_64)]),
    ("astype", "float16", {"dtype": "uint8"}, [(nan, 0), (-3, 0), (300, 255)]),
    ("astype", "float32", {"dtype": "bool"}, [(nan, True), (-0.0, False), (1e-45, True)]),
    ("astype", "int32", {"dtype": "int8"}, [(200, -56), (-129, 127)]),
    # Rounding to float32 first would make ties of these.
    ("astype", "float64", {"dtype": "float16"}, [(1 + 2**-11 + 2**-40, 1 + 2**-10)]),
    ("astype", "float64", {"dtype": "bfloat16"}, [(1 + 2**-8 + 2**-40, 1 + 2**-7)]),
    ("astype", "int64", {"dtype": "bfloat16"}, [(2**62 + 2**54 + 1, 2.0**62 + 2.0**55)]),
    (
        "quantize",
        "float32",
        {"scale": 0.5, "zero_point": 3},
        [(0.25, 3), (0.75, 5), (1.25, 5), (nan, 3), (inf, 255), (-inf, 0)],
    ),
    ("dequantize", "uint8", {"scale": 0.5, "zero_point": 3}, [(0, -1.5), (3, 0.0), (255, 126)]),
    ("quantized_add", "uint8", _SCALES, [(2, 4, 4), (255, 255, 255)]),
    ("quantized_multiply", "uint8", _SCALES, [(2, 4, 3), (255, 255, 255)]),
]

# The float64 nearest to each, from mpmath. Their plain formulas give 0 or overflow.
TAILS = [
    ("gelu", -10, -7.619853024160526e-23),
    ("gelu", -37, -2.1184613523340935e-298),
    ("gelu_tanh", -10, -1.204092348209806e-37),
    ("gelu_tanh", -21, -6.016648487631484e-301),
    ("silu", -712, -4.313292185103229e-307),
    ("softplus", -700, 9.85967654375977e-305),
    ("fast_tanh", 9e200, 1e200),
]

# With these a NaN can be left unselected, or has a pinned result above.
NEED_NOT_PROPAGATE = {
    "switch_gt0",
    "cond_leq_mov",
    "cond_lt_mov",
    "where",
    "prelu_grad",
    "copysign",
}
NEED_NOT_PROPAGATE |= {*oracles.COMPARISONS, *oracles.CLASSES}


def assert_rows(op, dtype, rows):
    *columns, wanted = zip(*rows, strict=True)
    inputs = [np.array(each, dtype) for each in columns]
    assert_same(inputs, op(*inputs), wanted, "the kernel")
    assert_same(inputs, op.reference(*inputs), wanted, "the reference")


@pytest.mark.parametrize("name", LIMITS)
def test_zeros_and_infinities(name):
    rows = zip((-inf, -0.0, 0.0, inf), LIMITS[name], strict=True)
    assert_rows(gpuops.create(name), "float64", rows)


@pytest.mark.parametrize(
    ("name", "dtype", "rows"),
    [
        pytest.param(name, dtype, rows, id=f"{name}-{dtype}")
        for dtype, table in {"float64": FLOAT64, "int64": INT64, "uint8": UINT8}.items()
        for name, rows in table.items()
    ],
)
def test_pinned(name, dtype, rows):
    assert_rows(gpuops.create(name), dtype, rows)


@pytest.mark.parametrize(("name", "dtype", "attrs", "rows"), CONVERSIONS)
def test_conversions(name, dtype, attrs, rows):
    assert_rows(gpuops.create(name, **attrs), dtype, rows)


@pytest.mark.parametrize(("name", "x", "wanted"), TAILS)
def test_tails_keep_their_digits(name, x, wanted):
    x, wanted = np.array([x], np.float64), np.array([wanted])
    got, limit = gpuops.create(name)(x), ELEMENTWISE[name].tolerances[x.dtype].ulp
    assert_none(ulp_distance(got, wanted) > limit, [x], got, wanted)


@pytest.mark.parametrize("name", sorted(oracles.FLOATS.keys() - NEED_NOT_PROPAGATE))
def test_a_nan_in_any_input_propagates(name):
    count = len(ELEMENTWISE[name].inputs)
    rows = [[nan if i == at else -0.5 for i in range(count)] for at in range(count)]
    assert_rows(gpuops.create(name), "float64", [(*row, nan) for row in rows])


def test_an_attribute_that_overflows_the_compute_type_is_refused():
    assert gpuops.ops.elu(np.float64([-np.inf]), alpha=1e39) == -1e39
    with pytest.raises(gpuops.InvalidAttributeError, match="must fit float32"):
        gpuops.ops.elu(np.float32([0]), alpha=1e39)
