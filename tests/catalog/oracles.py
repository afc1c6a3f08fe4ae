"""What each elementwise operator means, in exact arithmetic that shares nothing with the catalog.

Float oracles take finite `Real`s. Integer oracles take Python integers, and leave the wrapping to
their caller.
"""

import math
import operator
from fractions import Fraction

import numpy as np

from tests.catalog.reals import (
    Real,
    clamped,
    copysign,
    function,
    inverse_erf,
    inverse_erfc,
    mp,
    real,
    rounded,
    whole,
)

PI, ROOT_2, ROOT_2_PI = Real(+mp.pi), Real(mp.sqrt(2)), Real(mp.sqrt(2 * mp.pi))

sqrt, log, log1p, tanh = map(function, (mp.sqrt, mp.log, mp.log1p, mp.tanh))
exp, expm1 = clamped(mp.exp, 5000), clamped(mp.expm1, 5000)
erfc = clamped(mp.erfc, 75)  # ends below exp's end, so that gelu's derivative keeps its sign
floor, trunc = whole(mp.floor), whole(int)


def _order(x):
    return x, not real(x).is_negative  # -0 is below +0


def maximum(x, y):
    return max(x, y, key=_order)


def minimum(x, y):
    return min(x, y, key=_order)


def clip(x, low, high):
    return minimum(maximum(x, low), high)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def logaddexp(x, y):
    return maximum(x, y) + log1p(exp(-abs(x - y)))


def hardswish(x):
    return x * clip(x + 3, 0, 6) / 6


def normal_cdf(x):
    return erfc(-x / ROOT_2) / 2


def gelu_tanh(x):
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
    return x * sigmoid(2 * (2 / ROOT_2_PI) * (x + 44715 * x * x * x / 10**6))


def fast_tanh_grad(x, y):
    above, below = x * (27 + x * x), 27 + 9 * x * x
    return y * ((27 + 3 * x * x) * below - above * 18 * x) / (below * below)


def fmod(x, y):
    return math.nan if y == 0 else copysign(x - y * trunc(x / y), x)


def remainder(x, y):
    return math.nan if y == 0 else copysign(x - y * floor(x / y), y)


def floor_divide(x, y, compute):
    """The true floor, until it nears the type's precision: from there NumPy's steps define it."""
    if y == 0 or abs(x / y) < 2 ** (np.finfo(compute).nmant - 2):
        return floor(x / y)

    def step(value):
        return Real(rounded(value, compute))

    rest = fmod(x, y)
    quotient = step(step(x - rest) / y)
    if rest != 0 and rest.is_negative != y.is_negative:
        quotient = step(quotient - 1)
    return floor(quotient) + int(quotient.is_ordinary and quotient - floor(quotient) > 0.5)


def power(x, y):
    if y == 0:
        return 1
    if x < 0 and floor(y) != y:
        return math.nan
    size = (0 if y > 0 else math.inf) if x == 0 else exp(y * log(abs(x)))
    if floor(y) == y and abs(y) <= 64:  # such a power can be a tie, so it must be exact
        product = math.prod([abs(x)] * int(abs(y).value))
        size = product if y > 0 else 1 / product
    elif x > 0 and floor(4 * y) == 4 * y and abs(y) <= 16:
        size = power(sqrt(x), 2 * y)
    return copysign(size, x) if abs(fmod(y, 2)) == 1 else size


def atan2(y, x):
    angle = 0 if y == 0 else PI / 2 if x == 0 else function(mp.atan)(abs(y / x))
    return copysign(PI - angle if x.is_negative else angle, y)


COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

# One formula serves floats and integers.
NUMBERS = COMPARISONS | {
    "abs": abs,
    "negative": operator.neg,
    "sign": lambda x: (x > 0) - (x < 0),
    "square": lambda x: x * x,
    "relu": lambda x: maximum(x, 0),
    "relu6": lambda x: clip(x, 0, 6),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": maximum,
    "minimum": minimum,
    "prelu": lambda x, y: x if x > 0 else x * y,
    "clip": clip,
    "squared_difference": lambda x, y: (x - y) * (x - y),
    "switch_gt0": lambda x, y: y if x > 0 else 0,
    "cond_leq_mov": lambda x, y, z: z if x <= y else 0,
    "cond_lt_mov": lambda x, y, z: z if x < y else 0,
    "fuse_mul_add3": lambda x, y, z: x * y + z,
    "fuse_mul_add4": lambda a, b, c, d: a * b + c * d,
    "abs_grad": lambda x, y: y if x > 0 else -y,
    "sigmoid_grad": lambda x, y: x * (1 - x) * y,
    "tanh_grad": lambda x, y: (1 - x * x) * y,
    "where": lambda cond, x, y: x if cond != 0 else y,
}

# These are exact as they stand for NaN and the infinities too.
CLASSES = {
    "isnan": lambda x: math.isnan(x.unit),
    "isinf": lambda x: math.isinf(x.unit),
    "isfinite": lambda x: math.isfinite(x.unit),
    "signbit": lambda x: x.is_negative,
}

FLOATS = {
    **NUMBERS,
    **CLASSES,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "fmod": fmod,
    "pow": power,
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1 / sqrt(x),
    "cbrt": function(lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "exp": exp,
    "exp2": clamped(lambda x: 2**x, 5000),
    "expm1": expm1,
    "log": log,
    "log2": function(lambda x: mp.log(x, 2)),
    "log10": function(mp.log10),
    "log1p": log1p,
    "logaddexp": logaddexp,
    "sin": function(mp.sin),
    "cos": function(mp.cos),
    "tan": function(mp.tan),
    "asin": function(mp.asin),
    "acos": function(mp.acos),
    "atan": function(mp.atan),
    "atan2": atan2,
    "sinh": clamped(mp.sinh, 5000),
    "cosh": clamped(mp.cosh, 5000),
    "tanh": tanh,
    "asinh": function(mp.asinh),
    "acosh": function(mp.acosh),
    "atanh": function(mp.atanh),
    "hypot": lambda x, y: sqrt(x * x + y * y),
    "copysign": copysign,
    "erf": clamped(mp.erf, 70),
    "erfc": erfc,
    "erfinv": function(inverse_erf),
    "erfcinv": function(inverse_erfc),
    "ceil": whole(mp.ceil),
    "floor": floor,
    "trunc": trunc,
    "round": whole(mp.nint),
    "round_away": whole(lambda x: mp.floor(abs(x) + 0.5)),
    "sigmoid": sigmoid,
    "logsigmoid": lambda x: -logaddexp(-x, 0),
    "softplus": lambda x: logaddexp(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * normal_cdf(x),
    "gelu_tanh": gelu_tanh,
    "hardswish": hardswish,
    "hardsigmoid": lambda x: clip(x + 3, 0, 6) / 6,
    "fast_tanh": lambda x: x * (27 + x * x) / (27 + 9 * x * x),
    "leaky_relu": lambda x, negative_slope: x if x > 0 else x * negative_slope,
    "elu": lambda x, alpha: x if x > 0 else alpha * expm1(x),
    "fuse_add_relu": lambda x, y: maximum(x + y, 0),
    "fuse_add_sigmoid": lambda x, y: sigmoid(x + y),
    "fuse_add_tanh": lambda x, y: tanh(x + y),
    "fuse_add_hardswish": lambda x, y: hardswish(x + y),
    "fast_tanh_grad": fast_tanh_grad,
    "hardswish_grad": lambda x, y: y * 0 if x < -3 else y if x > 3 else y * (2 * x + 3) / 6,
    "hardsigmoid_grad": lambda x, y: y * int(-3 < x < 3) / 6,
    "silu_grad": lambda x, y: y * (sigmoid(x) * (1 + x * sigmoid(-x))),
    "gelu_grad": lambda x, y: y * (normal_cdf(x) + x * exp(-x * x / 2) / ROOT_2_PI),
    "softplus_grad": lambda x, y: y * sigmoid(x),
    "relu6_grad": lambda x, y: y * int(0 < x < 6),
    "prelu_grad": lambda x, y, z: y if x > 0 else y * z,
    "asinh_grad": lambda x, y: y / sqrt(x * x + 1),
    "acosh_grad": lambda x, y: y / sqrt(x * x - 1),
    "atanh_grad": lambda x, y: y / (1 - x * x),
}


def wrap(value, info):
    return (value - info.min) % 2**info.bits + info.min


def saturate(value, info):
    return max(info.min, min(value, info.max))


def integer_power(x, y, info):
    return pow(x, abs(y), 2**info.bits) if y >= 0 or abs(x) == 1 else 0


def rmulh(x, y, info):
    value_bits = info.max.bit_length()
    return saturate(x * y + 2 ** (value_bits - 1) >> value_bits, info)


INTEGERS = NUMBERS | {
    "floor_divide": lambda x, y: x // y if y else 0,
    "remainder": lambda x, y: x % y if y else 0,
    "trunc_divide": lambda x, y: int(Fraction(x, y)) if y else 0,
    "fmod": lambda x, y: x - y * int(Fraction(x, y)) if y else 0,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": operator.invert,
}

# These also take the dtype's `np.iinfo`.
SIZED_INTEGERS = {
    "pow": integer_power,
    "rmulh": rmulh,
    "add_saturate": lambda x, y, info: saturate(x + y, info),
    "subtract_saturate": lambda x, y, info: saturate(x - y, info),
    "bitwise_left_shift": lambda x, y, info: x << y if 0 <= y < info.bits else 0,
    "bitwise_right_shift": lambda x, y, info: x >> y if 0 <= y < info.bits else -(x < 0),
    "fuse_add_relu": lambda x, y, info: max(wrap(x + y, info), 0),
}

BOOLS = COMPARISONS | {
    "logical_and": lambda x, y: x and y,
    "logical_or": lambda x, y: x or y,
    "logical_xor": operator.ne,
    "logical_not": operator.not_,
    "where": NUMBERS["where"],
}


def astype(x, dtype):
    """x is a Python bool, int or float, and any float will do."""
    if dtype.kind == "b":
        return x != 0
    if dtype.kind not in "iu":
        return rounded(x, dtype)
    if isinstance(x, float):
        return 0 if math.isnan(x) else int(saturate(x, np.iinfo(dtype)))
    return wrap(x, np.iinfo(dtype))


def single(value):
    return Real(rounded(value, np.float32))


def quantize(x, scale, zero_point, dtype):
    steps = rounded(single(x) / single(scale), np.float32)
    if math.isnan(steps):
        return saturate(zero_point, np.iinfo(dtype))
    return saturate(steps if math.isinf(steps) else round(steps) + zero_point, np.iinfo(dtype))


def dequantize(x, scale, zero_point, dtype=np.float32):
    return rounded(single((x - zero_point) * single(scale)), dtype)


def _requantised(operation):
    def oracle(x, y, dtype, **attrs):
        x = dequantize(x, attrs["x_scale"], attrs["x_zero_point"])
        y = dequantize(y, attrs["y_scale"], attrs["y_zero_point"])
        return quantize(operation(Real(x), y), attrs["out_scale"], attrs["out_zero_point"], dtype)

    return oracle


# These take Python numbers, the attributes, and the result's dtype.
CONVERSIONS = {
    "astype": astype,
    "quantize": quantize,
    "dequantize": dequantize,
    "quantized_add": _requantised(operator.add),
    "quantized_multiply": _requantised(operator.mul),
}
