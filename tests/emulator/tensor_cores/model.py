"""One element of a matrix product in Python's integers. It shares no code with the emulator.

Elements are their bits. The rules are those that docs/tensor-cores.md states.
"""

import math
from functools import cache

from tests.emulator.harness import as_integer, clamp
from tests.emulator.instructions.exact_floats import FORMATS, Format, fma, multiply

F16, F32, F64 = FORMATS["f16"], FORMATS["f32"], FORMATS["f64"]


@cache
def value(raw, type):
    if type == "e4m3":  # its top exponent holds numbers too, and one NaN
        wider = Format(5, 3).decode(raw & 0x7F | (raw & 0x80) << 1)
        return math.nan if raw & 0x7F == 0x7F else wider * 2**8
    if type == "tf32":
        return F32.decode(raw >> 13 << 13)
    return (FORMATS | {"e5m2": Format(5, 2)})[type].decode(raw)


def _exponent(x, least):
    return max(math.frexp(x)[1] - 1, least)


def _cut(x, place):
    """Towards zero, in units of 2^place."""
    numerator, denominator = abs(x).as_integer_ratio()
    size = (numerator << max(-place, 0)) // (denominator << max(place, 0))
    return -size if x < 0 else size


def _block(pairs, c, floors, result, aligned_bits, least, kept_bits):
    """A float64 holds each product exactly. `floors` are the exponents of subnormal inputs."""
    terms = [(c, _exponent(c, result.lowest_exponent))]
    terms += [(a * b, _exponent(a, floors[0]) + _exponent(b, floors[1])) for a, b in pairs]
    if specials := [term for term, _ in terms if not math.isfinite(term)]:
        return sum(specials)
    place = max([least, *(exponent for term, exponent in terms if term)]) - aligned_bits
    total = math.ldexp(sum(_cut(term, place) for term, _ in terms), place)
    if result is F16:
        return F16.decode(F16.encode(total))
    if abs(total) >= 2**128:
        return math.copysign(math.inf, total)
    place = _exponent(total, -126) - kept_bits
    return math.copysign(math.ldexp(_cut(total, place), place), total)


def _added(a, b, result):
    return result.decode(result.encode(fma(a, 1.0, b, "rn")))


def _in_blocks(pairs, c, inputs, result, capability, opcode):
    hopper, is_float8 = capability >= 90, inputs[0] in ("e4m3", "e5m2")
    least = {(F32, True): -133, (F32, False): -132, (F16, True): -21, (F16, False): -20}
    least = least[result, hopper]
    if is_float8 and hopper and opcode == "mma":
        total = 0.0
        for wanted in ((0, 1), (2, 3)):
            chosen = [pair for k, pair in enumerate(pairs) if k % 4 in wanted]
            total = _block(chosen, total, (-14, -14), result, 25, least, 23)
        return _added(total, c, result)
    size, aligned_bits, kept_bits = (16, 25, 23) if hopper else (8, 24, 23)
    if is_float8:
        size, aligned_bits, kept_bits = 32 if opcode == "wgmma" else 16, 13, 13
    if "tf32" in inputs:
        size = 8 if hopper and opcode != "wmma" else 4
    floors = [{"f16": -14, "e5m2": -14, "e4m3": -6}.get(type, -126) for type in inputs]
    for start in range(0, len(pairs), size):
        block = pairs[start : start + size]
        c = _block(block, c, floors, result, aligned_bits, least, kept_bits)
    return c


def _by_quads(pairs, c, result):
    """As ptxas spells it from sm_80 on."""
    for chain in [pairs] if result is F32 else [pairs[:2], pairs[2:]]:
        total = _added(multiply(*chain[0], "rn"), 0.0 if result is F32 else -0.0, F32)
        for a, b in chain[1:]:
            total = F32.decode(F32.encode(fma(a, b, total, "rn")))
        c = _added(c, total, F32)
    return c


def element(mnemonic, types, capability, a, b, c, scales=(1, 1)):
    """`types` are those of D, A, B and C. `a` and `b` run along k, and wgmma may negate each."""
    words, (d_type, a_type, b_type, c_type) = mnemonic.split("."), types
    if a_type == "b1":
        ones = sum(x ^ y if "xor" in words else x & y for x, y in zip(a, b, strict=True))
        return (c + ones) % 2**32
    if d_type == "s32":
        terms = (as_integer(x, a_type) * as_integer(y, b_type) for x, y in zip(a, b, strict=True))
        total = as_integer(c, "s32") + sum(terms)
        return (clamp(total, "s32") if "satfinite" in words else total) % 2**32

    pairs = [(value(x, a_type), value(y, b_type)) for x, y in zip(a, b, strict=True)]
    pairs = [(x * scales[0], y * scales[1]) for x, y in pairs]
    total, result = value(c, c_type), FORMATS[d_type]
    if d_type == "f64":
        (mode,) = {"rz", "rm", "rp"} & set(words) or {"rn"}
        for x, y in pairs:
            total = F64.decode(F64.encode(fma(x, y, total, mode), mode))
    elif a_type == "f16" and len(pairs) == 4:
        total = _by_quads(pairs, total, result)
    else:
        sums = F16 if c_type == d_type == "f16" else F32
        total = _in_blocks(pairs, total, (a_type, b_type), sums, capability, words[0])
    return result.sign - 1 if math.isnan(total) else result.encode(total)
