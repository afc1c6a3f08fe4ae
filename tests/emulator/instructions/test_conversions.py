"""`cvt`, against exact rational arithmetic."""

import math
from fractions import Fraction

import pytest

from tests.emulator.harness import as_integer, clamp, combinations, integer_edges, verify
from tests.emulator.instructions.exact_floats import FORMATS, Format

MODES = ["rn", "rz", "rm", "rp"]
WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
INTEGERS = [kind + bits for bits in ("8", "16", "32", "64") for kind in "us"]
F16, F32, F64 = FORMATS["f16"], FORMATS["f32"], FORMATS["f64"]


def register_bits(type):
    return max(int(type[1:]), 16)


def around(format, values):
    centres = [format.encode(sign * each) for each in values for sign in (1, -1)]
    return [(raw + step) % 2**format.bits for raw in centres for step in (-1, 0, 1)]


@pytest.mark.parametrize("source", INTEGERS)
@pytest.mark.parametrize("target", ["s8", "u16", "s32", "u64"])
def test_between_integers(target, source):
    """A register wider than the result gets it extended by the result's own signedness."""
    bits = register_bits(source)
    rows = combinations(integer_edges(bits) + integer_edges(8))
    chop = f"cvt.{target}.{source}"
    verify(chop, 64, [bits], rows, lambda a: as_integer(as_integer(a, source), target))
    if any(clamp(end, target) != end for end in (clamp(-(2**64), source), clamp(2**64, source))):
        saturate = f"cvt.sat.{target}.{source}"
        verify(saturate, 64, [bits], rows, lambda a: clamp(as_integer(a, source), target))


@pytest.mark.parametrize(
    ("mode", "target", "source"),
    [(mode, "s32", source) for mode in WHOLE for source in FORMATS]
    + [
        ("rzi", target, source)
        for target in INTEGERS
        if target != "s32"
        for source in ("f32", "f64")
    ]
    + [("rni", "u64", "f16"), ("rpi.ftz", "s32", "f32")],
)
def test_float_to_integer_saturates(mode, target, source):
    format, bits = FORMATS[source], int(target[1:])

    def model(raw):
        value = format.decode(format.flush(raw) if "ftz" in mode else raw)
        if math.isnan(value):
            return as_integer(1 << bits - 1, target) if "64" in source + target else 0
        return clamp(value if math.isinf(value) else WHOLE[mode[:3]](value), target)

    rows = combinations(format.edges() + around(format, [2 ** (bits - 1), 2**bits]))
    verify(f"cvt.{mode}.{target}.{source}", register_bits(target), [format.bits], rows, model)


@pytest.mark.parametrize("source", ["s32", "u64", "s64"])
@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("mode", MODES)
def test_integer_to_float_rounds_once(mode, target, source):
    format, bits = FORMATS[target], int(source[1:])
    ties = [
        sign * ((2 ** (format.fraction_bits + 1) + odd << shift) + nudge) % 2**bits
        for shift in range(0, max(bits - format.fraction_bits - 2, 0), 3)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
        for sign in (1, -1)
    ]
    verify(
        f"cvt.{mode}.{target}.{source}",
        format.bits,
        [bits],
        combinations(integer_edges(bits) + ties),
        lambda a: format.encode(as_integer(a, source), mode),
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("target", "source"),
    [("f32", "f64"), ("f16", "f64"), ("bf16", "f64"), ("f16", "f32"), ("bf16", "f32")],
)
def test_narrowing_rounds_once(target, source, mode):
    narrow, wide = FORMATS[target], FORMATS[source]
    finite = [each for each in narrow.edges() if each < narrow.infinity - 1]
    ties = [(narrow.decode(each) + narrow.decode(each + 1)) / 2 for each in finite]
    largest, below = (narrow.decode(narrow.infinity - each) for each in (1, 2))
    ties += [largest, largest + (largest - below) / 2]
    verify(
        f"cvt.{mode}.{target}.{source}",
        narrow.bits,
        [wide.bits],
        combinations(wide.edges() + around(wide, ties)),
        lambda a: narrow.encode(wide.decode(a), mode),
        narrow.same,
    )


@pytest.mark.parametrize(
    ("target", "source"), [("f32", "f16"), ("f32", "bf16"), ("f64", "f16"), ("f64", "f32")]
)
def test_widening_is_exact(target, source):
    wide, narrow = FORMATS[target], FORMATS[source]
    values = narrow.edges() + list(range(0, 2**16, 13))
    verify(
        f"cvt.{target}.{source}",
        wide.bits,
        [narrow.bits],
        [(each,) for each in values],
        lambda a: wide.encode(narrow.decode(a)),
        wide.same,
    )


@pytest.mark.parametrize("type", FORMATS)
@pytest.mark.parametrize("mode", WHOLE)
def test_rounding_to_a_whole_number_keeps_the_sign(mode, type):
    format = FORMATS[type]

    def model(raw):
        value = format.decode(raw)
        return (
            format.encode(math.copysign(WHOLE[mode](value), value)) if math.isfinite(value) else raw
        )

    rows = combinations(format.edges())
    verify(f"cvt.{mode}.{type}.{type}", format.bits, [format.bits], rows, model, format.same)


@pytest.mark.parametrize(
    ("instruction", "target", "model"),
    [
        ("cvt.sat.f32.f32", F32, lambda x: min(x, 1.0) if x > 0 else 0.0),
        ("cvt.rn.relu.f16.f32", F16, lambda x: 0.0 if x <= 0 else x),
        ("cvt.ftz.f64.f32", F64, lambda x: x * 0 if abs(x) < 2.0**-126 else x),
    ],
)
def test_modifiers(instruction, target, model):
    rows = combinations(F32.edges())
    verify(
        instruction,
        target.bits,
        [32],
        rows,
        lambda a: target.encode(model(F32.decode(a))),
        target.same,
    )


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_a_packed_result_takes_its_first_source_in_the_upper_half(type):
    numbers = [each for each in F32.edges() if not math.isnan(F32.decode(each))]

    def half(raw):
        return FORMATS[type].encode(F32.decode(raw))

    rows = combinations(numbers, numbers)
    verify(f"cvt.rn.{type}x2.f32", 32, [32, 32], rows, lambda a, b: half(a) << 16 | half(b))


@pytest.mark.parametrize("modifiers", ["rna", "rna.satfinite", "rn", "rz", "rn.relu", "rz.relu"])
def test_tf32_keeps_ten_bits_of_the_fraction(modifiers):
    tf32, mode = Format(8, 10), modifiers.partition(".")[0]

    def model(raw):
        value = F32.decode(raw)
        if "relu" in modifiers and value <= 0:
            value = 0.0
        if mode == "rna" and value and math.isfinite(value):  # a nudge takes a tie away from 0
            value = Fraction(value) * (1 + Fraction(1, 2**40))
        result = tf32.encode(value, mode[:2])
        if "satfinite" in modifiers and math.isinf(tf32.decode(result)):
            result -= 1
        return result << 13

    ties = [raw << 13 | low for raw in tf32.edges() for low in (0xFFF, 0x1000, 0x1001)]
    numbers = [raw for raw in F32.edges() + ties if not math.isnan(F32.decode(raw))]
    rows = combinations([*numbers, 0x7FC00000, 0xFFFFFFFF])

    def same(a, b):
        return not a & 0x1FFF and F32.same(a, b)

    verify(f"cvt.{modifiers}.tf32.f32", 32, [32], rows, model, same)


@pytest.mark.parametrize(("modifiers", "type"), [("rn", "f16"), ("rz.relu", "f16"), ("rn", "bf16")])
def test_satfinite_stops_at_the_largest_number(modifiers, type):
    format = FORMATS[type]

    def model(raw):
        value = F32.decode(raw)
        result = format.encode(0.0 if "relu" in modifiers and value <= 0 else value, modifiers[:2])
        return result - math.isinf(format.decode(result))

    rows = combinations(F32.edges() + around(F32, [65504, 65520]))
    verify(f"cvt.{modifiers}.satfinite.{type}.f32", 16, [32], rows, model, format.same)


@pytest.mark.parametrize("type", ["u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"])
def test_pack_saturates_two_integers_and_shifts_a_third_above_them(type):
    bits = int(type[1:])

    def model(a, b, c=0):
        high, low = (clamp(as_integer(raw, "s32"), type) % 2**bits for raw in (a, b))
        return (c << bits | high) << bits | low

    ends = [sign * 2**n + step for n in (bits - 1, bits) for sign in (1, -1) for step in (-1, 0, 1)]
    values = integer_edges(32) + [end % 2**32 for end in ends]
    rows = combinations(values, values, *[[0, 0x89ABCDEF]] * (bits < 16))
    verify(f"cvt.pack.sat.{type}.s32" + ".b32" * (bits < 16), 32, [32] * len(rows[0]), rows, model)
