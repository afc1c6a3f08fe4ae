"""Vector registers, calls in registers, scopes and initial values, on the chosen device."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.compiler.program import compile_source
from gpuops.core.kernel import sibling, source_of
from gpuops.emulator.options import sanitizing
from tests.helpers import on_device

MODULE = gpuops.Kernel.from_file(Path(__file__).with_name("by_hand.ptx"), "")
ROWS = [(17, 5, 9, 3), (0, 0, 0, 0), (2**32 - 1, 2**32 - 2, 2**31, 1), (0, 7, 1, 2**32 - 1)]


def run(name, row):
    words = on_device(np.uint32([*row, *[0xBAD] * 4]))
    with sanitizing():
        sibling(MODULE, name)((1,), (1,), (words,))
    return words.get().tolist()


def float_bits(*values):
    return np.float32(values).view(np.uint32).tolist()


@pytest.mark.parametrize("row", ROWS)
def test_a_vector_register_is_its_lanes(row):
    x, y, z, w = row
    assert run("vectors", row) == [word % 2**32 for word in (x - w, y, z, w, z, y + 5, y, z)]


@pytest.mark.parametrize("row", ROWS)
def test_a_call_passes_registers_and_constants_by_value(row):
    a, b, c, _ = row
    quotient, remainder = divmod(a, b) if b else (0, a)
    integers = [a, (b + b // 2) % 2**32, 0, c, quotient if a else 24, remainder]
    assert run("calls", row) == integers + float_bits(1.5, 2.5)


@pytest.mark.parametrize("row", ROWS)
def test_a_call_passes_vectors(row):
    a, b, c, d = row
    assert run("vector_calls", row)[:4] == [*((b, a) if c else (a, b)), c, d]


def test_a_name_is_hidden_only_where_its_namesake_is_declared():
    assert run("namesakes", ROWS[0]) == [1, 2, 3, 4, 5, 6, 7, 8]


def test_a_gpu_gets_every_kernel():
    cubin = compile_source(source_of(MODULE), "sm_90").cubin
    assert all(f".text.{name}".encode() in cubin for name in ("vectors", "calls", "namesakes"))


def test_initial_values_are_padded_with_zeros():
    assert run("initial_values", ROWS[0]) == [*float_bits(-1, 0, 0.5, 25), 8, 16, 0, 0]
