"""D = A B + C for a whole warp, on vectors of eight columns.

Each method gets `a[k][m]`, `b[k][n]` and `c[m][n]` in float64, and leaves its results in `c`.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import MatrixInstruction, Struct, words
from gpuops.emulator.native.ir import F32, F64, POINTER, S32, U32, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.rounding import DIRECTED, Mode
from gpuops.emulator.tensor_cores import elements
from gpuops.emulator.tensor_cores.elements import DOUBLES, FLOATS, INTEGERS, LANES, ElementFormat
from gpuops.emulator.tensor_cores.gathering import TILE_BYTES, FragmentTable, gather, scatter

MOST_ELEMENTS, MOST_FLOATS = 16 * 256, 512  # in one matrix; of single bits, and of floats
_EXPONENT_OF_ZERO = -1000  # so that it takes no part in a block's alignment
_UNROLLED = 4  # every block has a multiple of this many products
_NEGLIGIBLE = -64  # any smaller scale cuts a product to nothing too, and subnormals are slow


class ProductPlan(ctypes.Structure):
    """`sum_format` is the accumulator's between blocks. The last row has a `BlockRule`."""

    _fields_ = (
        *((name, FragmentTable) for name in "abcd"),
        *((f"{name}_format", ElementFormat) for name in ("a", "b", "c", "d", "sum")),
        *words("method m n k b_width mode saturates is_xor"),
        *words("products aligned_bits least_exponent kept_bits is_widened"),
    )


_method = routine(U64, POINTER, POINTER, POINTER, POINTER, inline=False)


@contextmanager
def _each_result(plan: Struct, c: Value, lanes: int = LANES) -> Iterator[tuple[Value, Value, Cell]]:
    with c.code.count(0, plan["m"]) as row, c.code.count(0, plan["n"], lanes) as column:
        place = c.offset((row * plan["n"] + column) * 8)
        yield row, column, Cell(place, DOUBLES if lanes > 1 else F64)


def _exponent(value: Value, format: Struct) -> Value:
    return elements.exponent_of(value).at_least(format["least_exponent"].to(S32)).at_most(127)


def _split(values: Value, count: Value, format: Struct) -> tuple[Value, Value]:
    """Arrays of significands below 2, in float32, and of their exponents."""
    code = values.code
    significands, exponents = code.array(4 * MOST_FLOATS), code.array(4 * MOST_FLOATS)
    with code.count(0, count, LANES) as at:
        value = values.offset(at * 8).load(DOUBLES)
        exponent = _exponent(value, format)
        significands.offset(at * 4).store((value * elements.power_of_two(-exponent)).to(F32))
        exponents.offset(at * 4).store(value.equals(0).select(_EXPONENT_OF_ZERO, exponent))
    return significands, exponents


@_method
def add_in_blocks(code: Builder, pointer: Value, a: Value, b: Value, c: Value) -> int:
    """The tensor core of `arithmetic.py`. Infinities and NaNs ride along in the significands."""
    plan = Struct(ProductPlan, pointer)
    m, n, k, size = plan["m"], plan["n"], plan["k"], plan["products"]
    formats = [Struct(ElementFormat, plan.field(f"{name}_format")) for name in ("a", "b", "sum")]
    a_significands, a_exponents = _split(a, m * k, formats[0])
    b_significands, b_exponents = _split(b, n * k, formats[1])
    format, is_widened = formats[2], plan["is_widened"].differs(0)

    with _each_result(plan, c) as (row, column, result):

        def product_exponent(index: Value) -> Value:
            of_b = b_exponents.offset((index * n + column) * 4).load(INTEGERS)
            return of_b + a_exponents.offset((index * m + row) * 4).load(S32)

        def product_significand(index: Value) -> Value:
            of_b = b_significands.offset((index * n + column) * 4).load(FLOATS)
            return of_b * a_significands.offset((index * m + row) * 4).load(F32)

        accumulator = code.cell(DOUBLES, is_widened.select(0, result.get()))
        with code.count(0, k, size) as start:
            before = accumulator.get()
            own = before.equals(0).select(_EXPONENT_OF_ZERO, _exponent(before, format))
            largest = code.cell(INTEGERS, own.at_least(plan["least_exponent"].to(S32)))
            with code.count(start, start + size, _UNROLLED) as first:
                for step in range(_UNROLLED):
                    largest.set(largest.get().at_least(product_exponent(first + step)))
            last_place = largest.get() - plan["aligned_bits"].to(S32)
            # Finite terms are whole and below 2^27, so 32 bits hold their sum.
            terms, specials, bias = code.cell(INTEGERS, 0), code.cell(FLOATS, 0), -last_place + 127
            with code.count(start, start + size, _UNROLLED) as first:
                for step in range(_UNROLLED):
                    scale = (product_exponent(first + step) + bias).at_least(127 + _NEGLIGIBLE)
                    significand = product_significand(first + step)
                    terms.set(terms.get() + (significand * (scale << 23).view(F32)).to(S32))
                    specials.set(specials.get() + significand)
            is_finite = (specials.get() * 0).equals(0)
            cut = (before * elements.power_of_two(-last_place)).intrinsic("trunc")
            total = cut + is_finite.select(terms.get().to(F64), specials.get().to(F64))
            exact, is_half = (
                total * elements.power_of_two(last_place),
                format["bits"].equals(16),
            )
            for how, applies in (("rint", is_half), ("trunc", ~is_half)):
                with code.when(applies):
                    accumulator.set(elements.rounded(exact, format, plan["kept_bits"], how))
        # Packing rounds that last sum to nearest.
        result.set(is_widened.select(accumulator.get() + result.get(), accumulator.get()))
    return 0


def _factors(
    plan: Struct, a: Value, b: Value, index: Value, row: Value, column: Value
) -> list[Value]:
    return [
        a.offset((index * plan["m"] + row) * 8),
        b.offset((index * plan["b_width"] + column) * 8),
    ]


@_method
def add_in_float32(code: Builder, pointer: Value, a: Value, b: Value, c: Value) -> int:
    """m8n8k4 of float16. From sm_80 on, ptxas spells it as chains of FMAs, each then added to C."""
    plan = Struct(ProductPlan, pointer)
    size = plan["products"]
    with _each_result(plan, c) as (row, _, result), code.count(0, plan["k"], size) as start:
        zero = code.constant(FLOATS, 0)
        chain = code.cell(FLOATS, size.equals(plan["k"]).select(zero, -zero))  # -0 for a bare mul
        with code.count(start, start + size) as index:
            of_a, of_b = _factors(plan, a, b, index, row, row / LANES * LANES)
            chain.set(chain.get() + (of_b.load(DOUBLES) * of_a.load(F64)).to(F32))
        result.set((result.get().to(F32) + chain.get()).to(F64))
    return 0


@_method
def add_in_float64(code: Builder, pointer: Value, a: Value, b: Value, c: Value) -> int:
    plan = Struct(ProductPlan, pointer)
    mode = plan["mode"].to(U32)
    with _each_result(plan, c, 1) as (row, column, result), code.count(0, plan["k"]) as index:
        of_a, of_b = (factor.load(F64) for factor in _factors(plan, a, b, index, row, column))
        with code.when(mode.equals(Mode.rn)):
            result.set(of_a.intrinsic("fma", of_b, result.get()))
        with code.when(mode.differs(Mode.rn)):
            result.set(DIRECTED["fma", F64](code, mode, of_a, of_b, result.get()))
    return 0


@_method
def add_integers(code: Builder, pointer: Value, a: Value, b: Value, c: Value) -> int:
    plan = Struct(ProductPlan, pointer)
    with _each_result(plan, c) as (row, column, result):
        total = code.cell(DOUBLES, result.get())
        with code.count(0, plan["k"]) as index:
            of_a, of_b = _factors(plan, a, b, index, row, column)
            x, y = of_b.load(DOUBLES), of_a.load(F64)
            total.set(total.get() + plan["is_xor"].differs(0).select((x - y) * (x - y), x * y))
        saturated = total.get().at_least(S32.lowest).at_most(S32.highest)
        result.set(plan["saturates"].differs(0).select(saturated, total.get()))
    return 0


@routine(POINTER, POINTER, POINTER, POINTER)
def multiply_matrices(code: Builder, _: Value, warp: Value, instruction: Value) -> int:
    call, tile = Struct(MatrixInstruction, instruction), code.array(TILE_BYTES)
    plan, offsets = Struct(ProductPlan, call.pointer("plan")), call.pointer("offsets")
    count = plan["m"] * plan["n"]
    extents = {"a": (plan["m"], plan["k"]), "b": (plan["b_width"], plan["k"])}
    extents["c"] = count, count.like(1)
    values = {name: code.array(8 * MOST_ELEMENTS) for name in extents}
    for name, (width, depth) in extents.items():
        offsets = gather(code, warp, plan.field(name), offsets, tile)
        elements.unpack(code, plan.field(f"{name}_format"), tile, width, depth, values[name])
    code.call(U64, plan.pointer("method"), plan.address, *values.values())
    elements.pack(code, plan.field("d_format"), values["c"], count, tile)
    scatter(code, warp, plan.field("d"), offsets, tile)
    return 0
