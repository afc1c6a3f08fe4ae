"""IEEE 754 in exact rational arithmetic. It shares nothing with NumPy, LLVM or the processor."""

import math
import random
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def sign(self):
        return 1 << self.bits - 1

    @property
    def infinity(self):
        return self.sign - (1 << self.fraction_bits)

    @property
    def lowest_exponent(self):
        return 2 - (1 << self.exponent_bits - 1)

    def decode(self, raw):
        """A Python float, which holds any of these formats exactly."""
        sign, magnitude = -1.0 if raw & self.sign else 1.0, raw & self.sign - 1
        if magnitude >= self.infinity:
            return math.nan if magnitude > self.infinity else sign * math.inf
        exponent, fraction = divmod(magnitude, 1 << self.fraction_bits)
        significand = fraction + (1 << self.fraction_bits if exponent else 0)
        scale = max(exponent, 1) - 1 + self.lowest_exponent - self.fraction_bits
        return sign * math.ldexp(significand, scale)

    def encode(self, value, mode="rn"):
        """Rounds a float, an int or a Fraction."""
        if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
            magnitude = self.sign - 1 if math.isnan(value) else self.infinity if value else 0
            return magnitude | (self.sign if math.copysign(1, value) < 0 else 0)
        size = abs(Fraction(value))
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        exponent = max(exponent, self.lowest_exponent) if size else self.lowest_exponent
        steps = size / Fraction(2) ** (exponent - self.fraction_bits)
        outward = mode == ("rm" if value < 0 else "rp")
        whole = round(steps) if mode == "rn" else math.ceil(steps) if outward else math.floor(steps)
        magnitude = (exponent - self.lowest_exponent << self.fraction_bits) + whole
        largest = self.infinity if mode == "rn" or outward else self.infinity - 1
        return min(magnitude, largest) | (self.sign if value < 0 else 0)

    def flush(self, raw):
        return raw & self.sign if raw & self.sign - 1 < 1 << self.fraction_bits else raw

    def same(self, a, b):
        return a == b or (math.isnan(self.decode(a)) and math.isnan(self.decode(b)))

    def edges(self):
        rng, normal, one = random.Random(self.bits), 1 << self.fraction_bits, self.encode(1)
        sizes = [0, 1, normal - 1, normal, one - 1, one, one + 1, self.infinity - 1, self.infinity]
        sizes += [self.sign - 1, self.encode(Fraction(1, 2 * normal))]
        sizes += [self.encode(each) for each in (0.5, 1.5, 2.5, 3)]
        sizes += [one + rng.randrange(-3 * normal, 3 * normal) for _ in range(5)]
        sizes += [rng.randrange(self.infinity) for _ in range(3)]
        return [each | sign for each in sizes for sign in (0, self.sign)]


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}


def _sign(value):
    return math.copysign(1, value)


def fma(a, b, c, mode):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    if _sign(a) * _sign(b) == _sign(c):
        return c  # zeros of one sign
    return -0.0 if mode == "rm" else 0.0


def multiply(a, b, mode):
    return fma(a, b, math.copysign(0, _sign(a) * _sign(b)), mode)


def divide(a, b, mode):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def square_root(a, mode):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**1200)
    root = math.isqrt(scaled)
    return (root + Fraction(root * root != scaled, 2)) / 2**1200


OPERATIONS = {
    "add": (2, lambda a, b, mode: fma(a, 1.0, b, mode)),
    "sub": (2, lambda a, b, mode: fma(a, 1.0, -b, mode)),
    "mul": (2, multiply),
    "fma": (3, fma),
    "mad": (3, fma),
    "div": (2, divide),
    "rcp": (1, lambda a, mode: divide(1.0, a, mode)),
    "sqrt": (1, square_root),
}
