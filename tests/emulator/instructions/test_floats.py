"""Float instructions, against exact rational arithmetic."""

import math
import operator
import random

import mpmath
import pytest

from tests.emulator.harness import combinations, evaluate, verify
from tests.emulator.instructions.exact_floats import FORMATS, OPERATIONS

MODES = ["rn", "rz", "rm", "rp"]
F32, F64 = FORMATS["f32"], FORMATS["f64"]


def check(instruction, arity, model, rows=None):
    """The model is that of one lane, from bits to bits. `.ftz` and packed types apply around it."""
    *modifiers, type = instruction.split(".")
    format, lanes = FORMATS[type.removesuffix("x2")], 2 if type.endswith("x2") else 1
    flush = format.flush if "ftz" in modifiers else int
    rows = rows or combinations(*[format.edges()] * arity)
    if lanes == 2:
        pairs = zip(rows, reversed(rows), strict=True)
        rows = [[high << 16 | low for low, high in zip(*pair, strict=True)] for pair in pairs]

    def lane(raw, index):
        return raw >> format.bits * index & 2**format.bits - 1

    def whole(*row):
        results = [flush(model(*(flush(lane(each, i)) for each in row))) for i in range(lanes)]
        return sum(each << format.bits * i for i, each in enumerate(results))

    def same(a, b):
        return all(format.same(lane(a, i), lane(b, i)) for i in range(lanes))

    bits = format.bits * lanes
    verify(instruction, bits, [bits] * arity, rows, whole, same)


def check_arithmetic(instruction, rows=None):
    name, *modifiers, type = instruction.split(".")
    format, (arity, operation) = FORMATS[type.removesuffix("x2")], OPERATIONS[name]
    mode = next((each for each in modifiers if each in MODES), "rn")

    def model(*raw):
        result = format.encode(operation(*map(format.decode, raw), mode), mode)
        value = format.decode(result)
        if "sat" in modifiers:
            return format.encode(min(value, 1.0) if value > 0 else 0.0)
        return 0 if "relu" in modifiers and value <= 0 else result

    check(instruction, arity, model, rows)


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_rounding_mode(name, mode, type):
    check_arithmetic(f"{name}.{mode}.{type}")


@pytest.mark.parametrize("type", ["f16", "f16x2", "bf16", "bf16x2"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "fma.rn", "fma.rn.relu"])
def test_half_arithmetic(name, type):
    check_arithmetic(f"{name}.{type}")


@pytest.mark.parametrize(
    "instruction",
    [
        *("add.f32", "mul.f64", "add.ftz.f32", "mul.rz.ftz.f32", "fma.rm.ftz.f32"),
        *("div.rn.ftz.f32", "sqrt.rn.ftz.f32", "add.sat.f32", "fma.rn.sat.f32"),
        *("add.ftz.f16", "mul.sat.f16x2"),
    ],
)
def test_flushing_and_saturation(instruction):
    check_arithmetic(instruction)


@pytest.mark.parametrize("type", FORMATS)
def test_fma_rounds_once_when_a_tiny_addend_breaks_a_tie(type):
    format = FORMATS[type]
    odd = [format.encode(1) + step for step in (1, 3, 5)]
    rows = combinations(odd, [format.encode(1.5)], [1, format.sign | 1])
    check_arithmetic(f"fma.rn.{type}", rows)


@pytest.mark.parametrize(
    ("name", "type"),
    [(name, type) for name in ("min", "max") for type in (*FORMATS, "f16x2", "bf16x2")]
    + [(name, type) for name in ("min.NaN", "max.NaN") for type in ("f32", "f16", "bf16x2")],
)
def test_extrema_order_the_zeros(name, type):
    format = FORMATS[type.removesuffix("x2")]

    def model(a, b):
        numbers = [each for each in map(format.decode, (a, b)) if not math.isnan(each)]
        if len(numbers) < (2 if "NaN" in name else 1):
            return format.encode(math.nan)
        choose = min if name.startswith("min") else max
        return format.encode(choose(numbers, key=lambda each: (each, math.copysign(1, each))))

    check(f"{name}.{type}", 2, model)


@pytest.mark.parametrize(
    "instruction",
    [
        *("min.xorsign.abs.f32", "max.ftz.NaN.xorsign.abs.f32", "max.xorsign.abs.f16"),
        *("min.NaN.xorsign.abs.f16x2", "min.xorsign.abs.bf16", "max.xorsign.abs.bf16x2"),
    ],
)
def test_xorsign_gives_the_extreme_magnitude_the_sign_of_the_product(instruction):
    format = FORMATS[instruction.rpartition(".")[2].removesuffix("x2")]

    def model(a, b):
        sizes = [raw & ~format.sign for raw in (a, b) if not math.isnan(format.decode(raw))]
        if len(sizes) < (2 if "NaN" in instruction else 1):
            return format.encode(math.nan)
        return (min if instruction.startswith("min") else max)(sizes) | (a ^ b) & format.sign

    check(instruction, 2, model)


@pytest.mark.parametrize("type", [*FORMATS, "f16x2", "ftz.f32"])
def test_signs(type):
    format = FORMATS[type.removesuffix("x2").removeprefix("ftz.")]
    check(f"abs.{type}", 1, lambda a: format.encode(abs(format.decode(a))))
    check(f"neg.{type}", 1, lambda a: format.encode(-format.decode(a)))


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_copysign_takes_the_sign_from_its_first_operand(type):
    sign = FORMATS[type].sign
    check(f"copysign.{type}", 2, lambda a, b: a & sign | b & ~sign)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_classes(type):
    format = FORMATS[type]
    smallest = 2.0**format.lowest_exponent
    for name, model in {
        "finite": math.isfinite,
        "infinite": math.isinf,
        "number": lambda x: not math.isnan(x),
        "notanumber": math.isnan,
        "normal": lambda x: x == 0 or smallest <= abs(x) < math.inf,
        "subnormal": lambda x: 0 < abs(x) < smallest,
    }.items():
        rows = combinations(format.edges())
        verify(
            f"testp.{name}.{type}", 1, [format.bits], rows, lambda a, m=model: m(format.decode(a))
        )


def compares(name, a, b):
    unordered = math.isnan(a) or math.isnan(b)
    if name in ("num", "nan"):
        return unordered == (name == "nan")
    return name.endswith("u") if unordered else getattr(operator, name[:2])(a, b)


COMPARISONS = [
    *(name + end for name in ("eq", "ne", "lt", "le", "gt", "ge") for end in ("", "u")),
    *("num", "nan"),
]


@pytest.mark.parametrize(
    ("name", "type"),
    [(name, "f32") for name in COMPARISONS]
    + [(name, type) for name in ("lt", "neu") for type in ("f16", "bf16", "f64", "ftz.f32")],
)
def test_comparisons(name, type):
    format = FORMATS[type.removeprefix("ftz.")]
    flush = format.flush if "ftz" in type else int
    verify(
        f"setp.{name}.{type}",
        1,
        [format.bits] * 2,
        combinations(format.edges(), format.edges()),
        lambda a, b: compares(name, format.decode(flush(a)), format.decode(flush(b))),
    )


@pytest.mark.parametrize("type", ["f16", "bf16", "f16x2", "bf16x2"])
def test_set_gives_one_or_zero_in_each_lane(type):
    format = FORMATS[type.removesuffix("x2")]
    source = "f16" if type == "bf16" else type  # bf16 is no source of a scalar bf16 result

    def model(a, b):
        decode = FORMATS[source.removesuffix("x2")].decode
        return format.encode(int(decode(a) > decode(b)))

    check(f"set.gt.{type}.{source}", 2, model)


def test_slct_counts_negative_zero_as_positive_and_nan_as_negative():
    rows = combinations(F32.edges())
    verify("slct.u32.f32 d, 1, 2, a", 32, [32], rows, lambda a: 1 if F32.decode(a) >= 0 else 2)


INF, NAN = math.inf, math.nan
# The function, the range to sample, and the ISA's results for -inf, -0, +0 and +inf.
APPROXIMATE = {
    "ex2": (lambda x: 2**x, (-140, 127), (0.0, 1.0, 1.0, INF)),
    "lg2": (lambda x: mpmath.log(x, 2), (0.001, 1000), (NAN, -INF, -INF, INF)),
    "sin": (mpmath.sin, (-6, 6), (NAN, -0.0, 0.0, NAN)),
    "cos": (mpmath.cos, (-6, 6), (NAN, 1.0, 1.0, NAN)),
    "tanh": (mpmath.tanh, (-9, 9), (-1.0, -0.0, 0.0, 1.0)),
    "rcp": (lambda x: 1 / x, (-99, 99), (-0.0, -INF, INF, 0.0)),
    "sqrt": (mpmath.sqrt, (0, 99), (NAN, -0.0, 0.0, INF)),
    "rsqrt": (lambda x: 1 / mpmath.sqrt(x), (0, 99), (NAN, -INF, INF, 0.0)),
}


@pytest.mark.parametrize(
    "instruction",
    [
        *(f"{name}.approx.f32" for name in APPROXIMATE),
        *("ex2.approx.f16", "ex2.approx.ftz.bf16", "tanh.approx.f16", "tanh.approx.bf16"),
        "ex2.approx.ftz.f32",
    ],
)
def test_approximate_instructions_are_exact_on_the_cpu(instruction):
    name, *modifiers, type = instruction.split(".")
    format, (function, (low, high), specials) = FORMATS[type], APPROXIMATE[name]
    flush, rng = format.flush if "ftz" in modifiers else int, random.Random(0)
    samples = [format.decode(format.encode(rng.uniform(low, high))) for _ in range(200)]
    with mpmath.workprec(100):
        exact = [float(function(mpmath.mpf(each))) for each in samples]
    pairs = zip([-INF, -0.0, 0.0, INF, NAN, *samples], [*specials, NAN, *exact], strict=True)
    table = {format.encode(x): flush(format.encode(y)) for x, y in pairs}
    verify(
        instruction, format.bits, [format.bits], combinations(table), table.get, format.same, "cpu"
    )


def test_approximate_division_gives_up_on_the_largest_divisors():
    rows = [(6, 3), (2.0**127, 2.0**126), (2.0**127, -(2.0**127)), (INF, 2.0**127), (1, 0.0)]
    raw = [tuple(map(F32.encode, row)) for row in rows]
    for kind, expected in [("approx", [2, 2, -0.0, NAN, INF]), ("full", [2, 2, -1, INF, INF])]:
        results = evaluate(f"div.{kind}.f32 d, a, b", 32, [32, 32], raw, "cpu")
        assert results == list(map(F32.encode, expected))


@pytest.mark.parametrize(("name", "exact"), [("rcp", 1 / 3), ("rsqrt", 3**-0.5)])
def test_float64_estimates_use_only_the_upper_word(name, exact):
    rows = [(F64.encode(3),), (F64.encode(3) + 0xFFFFFFFF,), (1,)]
    results = evaluate(f"{name}.approx.ftz.f64 d, a", 64, [64], rows, "cpu")
    assert results == [F64.encode(exact) >> 32 << 32] * 2 + [F64.infinity]
