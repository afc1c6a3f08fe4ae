"""Instructions on the lanes of a word, and `fns`, against the PTX ISA's definitions."""

import operator
import random

import pytest

from tests.emulator.harness import as_integer, clamp, combinations, integer_edges, verify

WORDS = [*integer_edges(32), 0x807F01FF, 0x7F80FF01, 0x80007FFF, random.Random(0).getrandbits(32)]
FORMULAS = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": min,
    "vmax": max,
    "vset": operator.lt,
}


@pytest.mark.parametrize(
    "instruction",
    [
        "vadd4.s32.s32.u32.sat",
        "vsub2.u32.u32.u32.sat",
        "vsub4.s32.u32.s32.add",
        "vavrg4.s32.s32.s32",
        "vabsdiff2.u32.s32.s32",
        "vmin4.u32.u32.s32",
        "vmax2.s32.s32.s32.add",
        "vset4.s32.u32.lt",
        "vset2.u32.u32.lt.add",
    ],
)
def test_video_instructions(instruction):
    opcode, *modifiers = instruction.split(".")
    width = 32 // int(opcode[-1])
    *result, left, right = (f"{each[0]}{width}" for each in modifiers if each.endswith("32"))

    def model(a, b, c):
        lanes = {
            shift: FORMULAS[opcode[:-1]](
                as_integer(a >> shift, left), as_integer(b >> shift, right)
            )
            for shift in range(0, 32, width)
        }
        if "add" in modifiers:
            return c + sum(lanes.values())
        if "sat" in modifiers:
            lanes = {shift: clamp(value, result[0]) for shift, value in lanes.items()}
        return sum(value % 2**width << shift for shift, value in lanes.items())

    verify(instruction, 32, [32] * 3, combinations(WORDS, WORDS, [0, 77]), model)


def test_the_nth_set_bit():
    def model(mask, base, raw):
        offset = as_integer(raw, "s32")
        path = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        found = [position for position in path if mask >> position & 1]
        return [*found, *[-1] * 40][max(abs(offset), 1) - 1]

    offsets = [each % 2**32 for each in (0, 1, -1, 2, -3, 17, -32, 33)]
    verify("fns.b32", 32, [32] * 3, combinations(WORDS, [0, 1, 15, 30, 31], offsets), model)
