"""Real numbers with IEEE 754's signed zeros, infinities and NaN, but with none of its rounding."""

import math
import operator
from functools import total_ordering
from statistics import NormalDist

import ml_dtypes
import mpmath
import numpy as np

mp = mpmath.MPContext()
mp.prec = 2300  # holds the sum of any two float64 values


@total_ordering
class Real:
    """`value` is a float for the zeros, the infinities and NaN, and an mpf for anything else."""

    def __init__(self, value):
        self.is_ordinary = bool(value) and mp.isfinite(value)
        self.value = mp.mpf(value) if self.is_ordinary else float(value)

    @property
    def unit(self):
        """Only the sign of an ordinary operand matters beside a special one."""
        if self.is_ordinary:
            return np.float64(1 if self.value > 0 else -1)
        return np.float64(self.value)

    @property
    def is_negative(self):
        return bool(np.signbit(self.unit))

    def _combine(self, other, operation):
        other = real(other)
        if self.is_ordinary and other.is_ordinary:
            return Real(operation(self.value, other.value))
        if operation is operator.add and (self == 0) != (other == 0):
            return other if self == 0 else self
        with np.errstate(all="ignore"):
            return Real(float(operation(self.unit, other.unit)))

    def __add__(self, other):
        return self._combine(other, operator.add)

    def __mul__(self, other):
        return self._combine(other, operator.mul)

    def __truediv__(self, other):
        return self._combine(other, operator.truediv)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other):
        return self + -real(other)

    def __rsub__(self, other):
        return real(other) - self

    def __rtruediv__(self, other):
        return real(other) / self

    def __neg__(self):
        return Real(-self.value)

    def __abs__(self):
        return Real(abs(self.value))

    def __eq__(self, other):
        return self.value == getattr(other, "value", other)

    def __lt__(self, other):
        return self.value < getattr(other, "value", other)

    def __repr__(self):
        return mp.nstr(self.value, 25)


def real(value):
    return value if isinstance(value, Real) else Real(value)


def rounded(number, dtype):
    """To nearest even, in one step, as a Python float: that holds any float dtype's values."""
    number, info = real(number), ml_dtypes.finfo(dtype)
    if not number.is_ordinary:
        return number.value
    size = abs(number.value)
    last_place = max(mp.frexp(size)[1] - 1, info.minexp) - info.nmant
    size = mp.ldexp(mp.nint(mp.ldexp(size, -last_place)), last_place)
    return math.copysign(math.inf if size > float(info.max) else float(size), number.unit)


def copysign(x, y):
    return -abs(real(x)) if real(y).is_negative else abs(real(x))


def function(exact):
    """Lifts a function of mpmath's. Outside its real domain it is NaN, and f(-0) = 0 is -0."""

    def lifted(x):
        x = real(x)
        # Near 0 the first term of a series can be a tie, which only the next term breaks.
        extra = 2 * max(0, -mp.mag(x.value)) if x.is_ordinary else 0
        value = mp.mpf(x.value)
        with mp.workprec(120 + extra):
            result = exact(value)
        if isinstance(result, mp.mpc):
            return Real(math.nan)
        return x if x == 0 and result == 0 else Real(result)

    return lifted


def clamped(exact, reach):
    """Past `reach` no float, nor a product of floats, shows a change, and mpmath gets slow."""
    return function(lambda x: exact(max(-reach, min(x, reach))))


def whole(exact):
    """Lifts a rounding to whole numbers, which keeps the sign even of a zero."""
    return lambda x: copysign(exact(x.value), x) if x.is_ordinary else x


def _newton(correction, guess):
    root = mp.mpf(guess)
    for _ in range(20):
        root -= (step := correction(root))
        if abs(step) <= abs(root) * 2**-45:  # so the next step would be near 2^-90
            return root
    raise ArithmeticError(f"no root near {guess}")


def _erf_slope(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def inverse_erfc(y):
    """mpmath has none, and its erfinv is slow."""
    if not 0 < y < 2:
        return mp.inf if y == 0 else -mp.inf if y == 2 else mp.nan
    if y > 1:
        return -inverse_erfc(2 - y)
    if y > 0.5:
        return inverse_erf(1 - y)
    guess = -NormalDist().inv_cdf(max(float(y) / 2, math.ulp(0))) / math.sqrt(2)
    return _newton(lambda x: (y - mp.erfc(x)) / _erf_slope(x), guess)


def inverse_erf(y):
    if abs(y) > 0.5:
        return mp.sign(y) * inverse_erfc(1 - abs(y))
    return _newton(lambda x: (mp.erf(x) - y) / _erf_slope(x), y * mp.sqrt(mp.pi) / 2)
