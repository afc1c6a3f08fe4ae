"""What `cp.reduce.async.bulk` does to one element. A tensor map gives the type at run time."""

from collections.abc import Iterable

from gpuops.emulator.async_units.tensor_maps import ElementType
from gpuops.emulator.native.ir import F32, F64, S32, S64, U16, U32, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.rounding import Mode, narrow, widen_float16

_HALVES, _WORDS = "f16 bf16", "u32 s32 u64 s64"
# Each operation's types. A transfer holds its position here, plus one.
BULK_REDUCTIONS = {
    "add": f"{_WORDS} {_HALVES} f32 f32_ftz f64 tf32 tf32_ftz",
    **dict.fromkeys(["min", "max"], f"{_WORDS} {_HALVES}"),
    **dict.fromkeys(["inc", "dec"], "u32"),
    **dict.fromkeys(["and", "or", "xor"], _WORDS),
}


def reduction_number(name: str) -> int:
    return list(BULK_REDUCTIONS).index(name) + 1


def is_one_of(type: Value, names: str) -> Value:
    members = sum(1 << ElementType[name] for name in names.split())
    return (type.like(members) >> type & 1).differs(0)


def _chosen(reduction: Value, results: Iterable[Value]) -> Value:
    chosen, *others = results
    for number, result in enumerate(others, start=2):
        chosen = reduction.equals(number).select(result, chosen)
    return chosen


def is_allowed(reduction: Value, type: Value) -> Value:
    return _chosen(reduction, (is_one_of(type, names) for names in BULK_REDUCTIONS.values()))


def _flushed(bits: Value) -> Value:
    return (bits & 0x7F80_0000).equals(0).select(bits & 0x8000_0000, bits)


@routine(U64, U64, U64, U64, U64, inline=False)
def reduced(code: Builder, reduction: Value, type: Value, old: Value, new: Value) -> Value:
    """Takes and gives bits. Like `red.add.f32` on global memory, a float32 sum is flushed."""
    with code.when(is_one_of(type, "f64")):
        code.ret((old.view(F64) + new.view(F64)).view(U64))

    with code.when(is_one_of(type, _HALVES)):
        is_f16 = is_one_of(type, "f16")
        a, b = (
            is_f16.select(widen_float16(code, bits.to(U16)), (bits.to(U32) << 16).view(F32)).to(F64)
            for bits in (old, new)
        )
        result = _chosen(reduction, [a + b, a.intrinsic("minnum", b), a.intrinsic("maxnum", b)])
        exponent_bits = is_f16.select(type.like(5), 8)
        code.ret(narrow(code, result, exponent_bits, type.like(15) - exponent_bits, Mode.rn))

    with code.when(~is_one_of(type, _WORDS)):
        a, b = (_flushed(bits).to(U32).view(F32).to(F64) for bits in (old, new))
        code.ret(_flushed(narrow(code, a + b, 8, 23, Mode.rn)))

    is_less = is_one_of(type, "s32").select(
        old.to(S32) < new.to(S32),
        is_one_of(type, "s64").select(old.view(S64) < new.view(S64), old < new),
    )
    results = [
        *(old + new, is_less.select(old, new), is_less.select(new, old)),
        (old >= new).select(0, old + 1),
        (old.equals(0) | (old > new)).select(new, old - 1),
        *(old & new, old | new, old ^ new),
    ]
    return _chosen(reduction, results)
