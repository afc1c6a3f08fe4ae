"""Integer and bit instructions, against the PTX ISA's definitions in Python integers."""

import operator

import pytest

from tests.emulator.harness import as_integer, clamp, combinations, evaluate, integer_edges, verify

TYPES = ["u16", "s16", "u32", "s32", "u64", "s64"]
WORDS = ["u32", "s32", "u64", "s64"]
COUNTS = [0, 1, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**31, 2**32 - 1]


def check(instruction, result, sources, model, columns=None):
    """The model gets each source as the number that its type makes of it."""
    widths = [int(each[1:]) for each in sources]
    columns = [
        given or integer_edges(bits)
        for given, bits in zip(columns or [None] * len(widths), widths, strict=True)
    ]
    verify(
        instruction,
        int(result[1:]),
        widths,
        combinations(*columns),
        lambda *raw: model(*map(as_integer, raw, sources)),
    )


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY = {
    "add": lambda a, b, bits: a + b,
    "sub": lambda a, b, bits: a - b,
    "mul.lo": lambda a, b, bits: a * b,
    "mul.hi": lambda a, b, bits: a * b >> bits,
    "min": lambda a, b, bits: min(a, b),
    "max": lambda a, b, bits: max(a, b),
    "div": lambda a, b, bits: truncated(a, b) if b else None,
    "rem": lambda a, b, bits: a - b * truncated(a, b) if b else None,
}
TERNARY = {
    "mad.lo": lambda a, b, c, bits: a * b + c,
    "mad.hi": lambda a, b, c, bits: (a * b >> bits) + c,
    "sad": lambda a, b, c, bits: abs(a - b) + c,
}


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", [*BINARY, *TERNARY])
def test_arithmetic(name, type):
    model, sources = (BINARY | TERNARY)[name], [type] * (2 if name in BINARY else 3)
    check(f"{name}.{type}", type, sources, lambda *values: model(*values, int(type[1:])))


@pytest.mark.parametrize("name", ["div.s32", "rem.s32", "div.u64", "rem.s64"])
def test_division_by_zero_does_not_trap(name):
    bits = int(name[-2:])
    results = evaluate(f"{name} d, a, b", bits, [bits, bits], [(7, 0), (0, 0)], "cpu")
    assert results == [2**bits - 1] * 2


@pytest.mark.parametrize("type", TYPES[:4])
def test_widening_products(type):
    wide = f"{type[0]}{2 * int(type[1:])}"
    check(f"mul.wide.{type}", wide, [type, type], operator.mul)
    check(f"mad.wide.{type}", wide, [type, type, wide], lambda a, b, c: a * b + c)


@pytest.mark.parametrize("type", ["u32", "s32"])
@pytest.mark.parametrize(("part", "shift"), [("lo", 0), ("hi", 16)])
def test_24_bit_products(part, shift, type):
    def product(a, b):
        return as_integer(a, f"{type[0]}24") * as_integer(b, f"{type[0]}24") >> shift

    check(f"mul24.{part}.{type}", type, [type] * 2, product)
    check(f"mad24.{part}.{type}", type, [type] * 3, lambda a, b, c: product(a, b) + c)


@pytest.mark.parametrize(
    ("instruction", "arity", "model"),
    [
        ("add.sat.s32", 2, lambda a, b: clamp(a + b, "s32")),
        ("sub.sat.s32", 2, lambda a, b: clamp(a - b, "s32")),
        ("mad.hi.sat.s32", 3, lambda a, b, c: clamp((a * b >> 32) + c, "s32")),
        ("min.relu.s32", 2, lambda a, b: max(min(a, b), 0)),
        ("max.relu.s32", 2, lambda a, b: max(a, b, 0)),
    ],
)
def test_clamping(instruction, arity, model):
    check(instruction, "s32", ["s32"] * arity, model)


@pytest.mark.parametrize("type", ["s16", "s32", "s64"])
def test_signs(type):
    check(f"abs.{type}", type, [type], abs)
    check(f"neg.{type}", type, [type], operator.neg)


@pytest.mark.parametrize("type", WORDS)
@pytest.mark.parametrize(
    ("chain", "model"),
    [
        ("add.cc.T d, a, b; addc.T d, c, 0", lambda a, b, c, top: c + (a + b >= top)),
        ("sub.cc.T d, a, b; subc.T d, c, 0", lambda a, b, c, top: c - (a < b)),
        (
            "add.cc.T d, a, a; addc.cc.T d, b, c; addc.T d, 0, 0",
            lambda a, b, c, top: b + c + (2 * a >= top) >= top,
        ),
        (
            "sub.cc.T d, 0, a; subc.cc.T d, b, c; subc.T d, 0, 0",
            lambda a, b, c, top: -(b < c + (a > 0)),
        ),
        (
            "mad.lo.cc.T d, a, b, c; madc.lo.T d, a, b, 0",
            lambda a, b, c, top: a * b + (a * b % top + c >= top),
        ),
    ],
)
def test_carry_chains(chain, model, type):
    raw, top = f"u{type[1:]}", 2 ** int(type[1:])
    check(chain.replace("T", type), raw, [raw] * 3, lambda a, b, c: model(a, b, c, top))


@pytest.mark.parametrize("a_type", ["u32", "s32"])
@pytest.mark.parametrize("b_type", ["u32", "s32"])
@pytest.mark.parametrize(
    ("name", "width", "first"), [("dp4a", 8, 0), ("dp2a.lo", 16, 0), ("dp2a.hi", 16, 2)]
)
def test_dot_products(name, width, first, a_type, b_type):
    def model(a, b, c):
        return c + sum(
            as_integer(a >> width * i, f"{a_type[0]}{width}")
            * as_integer(b >> 8 * (first + i), f"{b_type[0]}8")
            for i in range(32 // width)
        )

    check(f"{name}.{a_type}.{b_type}", "u32", ["u32"] * 3, model)


@pytest.mark.parametrize("type", ["b1", "b16", "b32", "b64"])
def test_logic(type):
    suffix = "pred" if type == "b1" else type
    for name in ("and", "or", "xor"):
        check(f"{name}.{suffix}", type, [type] * 2, getattr(operator, f"__{name}__"))
    check(f"not.{suffix}", type, [type], operator.invert)
    if type != "b1":
        check(f"cnot.{type}", type, [type], operator.not_)


@pytest.mark.parametrize(
    ("table", "model"),
    [(0x80, lambda a, b, c: a & b & c), (0x1A, lambda a, b, c: (a & b | c) ^ a), (0, lambda *_: 0)],
)
def test_lop3(table, model):
    check(f"lop3.b32 d, a, b, c, {table}", "b32", ["b32"] * 3, model)


@pytest.mark.parametrize("type", TYPES)
def test_shifts_of_any_count(type):
    check(f"shr.{type}", type, [type, "u32"], lambda a, n: a >> min(n, 64), [None, COUNTS])
    check(f"shl.b{type[1:]}", type, [type, "u32"], lambda a, n: a << min(n, 64), [None, COUNTS])


MODES = [("clamp", lambda n: min(n, 32)), ("wrap", lambda n: n % 32)]


@pytest.mark.parametrize(("mode", "count"), MODES)
def test_funnel_shifts(mode, count):
    for direction, model in [
        ("l", lambda a, b, n: (b << 32 | a) << count(n) >> 32),
        ("r", lambda a, b, n: (b << 32 | a) >> count(n)),
    ]:
        check(f"shf.{direction}.{mode}.b32", "b32", ["b32"] * 3, model, [None, None, COUNTS])


@pytest.mark.parametrize(("mode", "count"), MODES)
def test_masks_and_extension(mode, count):
    def mask(position, length):
        return 2 ** count(length) - 1 << count(position)

    check(f"bmsk.{mode}.b32", "b32", ["u32"] * 2, mask, [COUNTS, COUNTS])
    for kind in "us":
        check(
            f"szext.{mode}.{kind}32",
            "b32",
            ["u32"] * 2,
            lambda a, n, kind=kind: count(n) and as_integer(a, f"{kind}{count(n)}"),
            [None, COUNTS],
        )


@pytest.mark.parametrize("bits", [32, 64])
def test_counting_and_reversing(bits):
    type = f"b{bits}"
    check(f"popc.{type}", "u32", [type], int.bit_count)
    check(f"clz.{type}", "u32", [type], lambda a: bits - a.bit_length())
    check(f"brev.{type}", type, [type], lambda a: int(f"{a:0{bits}b}"[::-1], 2))


@pytest.mark.parametrize("type", WORDS)
def test_bfind(type):
    def top(a):
        return max(a, ~a).bit_length() - 1

    check(f"bfind.{type}", "u32", [type], top)
    check(
        f"bfind.shiftamt.{type}",
        "u32",
        [type],
        lambda a: -1 if top(a) < 0 else int(type[1:]) - 1 - top(a),
    )


FIELD = [each for each in COUNTS if each < 256]  # the ISA restricts positions and lengths to these


@pytest.mark.parametrize("type", WORDS)
def test_bfe(type):
    last = int(type[1:]) - 1

    def model(a, position, length):
        sign = a >> min(position + length - 1, last) & 1 if type[0] == "s" and length else 0
        picked = [
            a >> position + i & 1 if i < length and position + i <= last else sign
            for i in range(last + 1)
        ]
        return sum(bit << i for i, bit in enumerate(picked))

    check(f"bfe.{type}", type, [type, "u32", "u32"], model, [None, FIELD, FIELD])


@pytest.mark.parametrize("type", ["b32", "b64"])
def test_bfi(type):
    def model(field, base, position, length):
        mask = 2**length - 1 << position
        return base & ~mask | field << position & mask

    check(f"bfi.{type}", type, [type, type, "u32", "u32"], model, [None, None, FIELD, FIELD])


def test_prmt():
    def model(a, b, selectors):
        pool = (b << 32 | a).to_bytes(8, "little")
        nibbles = [selectors >> 4 * i & 15 for i in range(4)]
        chosen = [pool[n & 7] if n < 8 else 255 * (pool[n & 7] >> 7) for n in nibbles]
        return int.from_bytes(bytes(chosen), "little")

    check("prmt.b32", "b32", ["b32"] * 3, model)


@pytest.mark.parametrize("type", TYPES)
def test_comparisons(type):
    names = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    if type == "u32":
        names |= {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
    for name, python_name in names.items():
        check(f"setp.{name}.{type}", "b1", [type] * 2, getattr(operator, python_name))


@pytest.mark.parametrize(
    ("instruction", "result", "model"),
    [
        ("setp.lt.and.s32 d, a, b, c", "b1", lambda a, b, c: a < b and c),
        ("setp.lt.or.s32 d, a, b, !c", "b1", lambda a, b, c: a < b or not c),
        (".reg .pred p; setp.lt.xor.s32 p|d, a, b, c", "b1", lambda a, b, c: (a >= b) ^ c),
        ("set.lt.and.u32.s32 d, a, b, c", "u32", lambda a, b, c: -(a < b and c)),
        ("set.lt.f32.s32 d, a, b", "u32", lambda a, b, c: 0x3F800000 * (a < b)),
        ("selp.s32 d, a, b, c", "s32", lambda a, b, c: a if c else b),
        ("slct.s32.s32 d, a, 5, b", "s32", lambda a, b, c: a if b >= 0 else 5),
        ("mov.b32 d, a; @c mov.b32 d, b", "s32", lambda a, b, c: b if c else a),
        ("mov.b32 d, a; @!c mov.b32 d, b", "s32", lambda a, b, c: a if c else b),
    ],
)
def test_predicates_and_selection(instruction, result, model):
    check(instruction, result, ["s32", "s32", "b1"], model)


@pytest.mark.parametrize(
    ("instruction", "result", "model"),
    [
        ("mov.b64 d, {a, b}", "b64", lambda a, b: b << 32 | a),
        (".reg .b16 h; mov.b32 {h, d}, a", "b16", lambda a, b: a >> 16),
        ("mov.b32 {d, _}, a", "b16", lambda a, b: a),
        ("add.s32 d, a, -0x10", "b32", lambda a, b: a - 16),
        ("add.s32 d, a, 010", "b32", lambda a, b: a + 8),
        ("add.s32 d, a, 0b101U", "b32", lambda a, b: a + 5),
        ("mov.f32 d, 1.5", "b32", lambda a, b: 0x3FC00000),
        ("mov.f32 d, 0d3FF8000000000000", "b32", lambda a, b: 0x3FC00000),
        ("mov.u32 d, WARP_SZ", "b32", lambda a, b: 32),
        ("{ .reg .b32 a; mov.b32 a, 7; } mov.b32 d, a", "b32", lambda a, b: a),
    ],
)
def test_moves_literals_and_scopes(instruction, result, model):
    check(instruction, result, ["b32", "b32"], model)
