"""Broken PTX gets a clear error: never a raw exception, a crash or a hang."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.compiler.entries import entry_signatures
from gpuops.core.kernel import inspect_source, source_of
from gpuops.emulator import instructions  # noqa: F401  (fills the table of lowerings)
from gpuops.emulator.codegen.translate import translate
from gpuops.emulator.options import sanitizing
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from tests.emulator.mutating import mutant
from tests.helpers import kernel, on_device

TESTS = Path(__file__).parents[1]


def by_hand():
    return (TESTS / "emulator/instructions/by_hand.ptx").read_text()


def compiled():
    """With inlined lines, a debug section, a call, a string and a table of pointers."""
    preamble = """__device__ int one = 1, *table[] = {&one, &one};
        __device__ int pick(int i) { return *table[i]; }\n"""
    body = 'printf("%d", pick(*p)); atomicAdd(p, __shfl_xor_sync(~0u, *p, 1));'
    return inspect_source(source_of(kernel("int* p", body, preamble))).ptx


@pytest.mark.parametrize("original", [by_hand, compiled])
def test_the_parser_and_the_translator_refuse_or_accept(original):
    """Without ptxas before them, which would stop most."""
    text, outcomes = original(), Counter()
    for seed in range(250):
        changed = mutant(text, seed)
        try:
            names = entry_signatures(changed)
            module = rewrite(parse_module(changed))
            for name in sorted(names.keys() & module.functions.keys()):
                translate(module, name)
            outcomes["accepted"] += 1
        except UnsupportedPtx:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    assert min(outcomes["accepted"], outcomes["refused"]) > 25


@pytest.mark.parametrize(
    "line", ["bra", "atom", "call", "mov.u32 r", "mov.u64", "and.b32 {}, r, 0", "mov.u32 r, 09"]
)
def test_what_longer_runs_found_is_refused_at_its_line(line):
    text = f".entry k() {{ .reg .b32 r; red.add.u32 [r], 1;\n{line}; }}"
    with pytest.raises(UnsupportedPtx) as caught:
        translate(rewrite(parse_module(text)), "k")
    assert caught.value.location[0].line == 2


def test_a_launch_runs_or_raises_an_error_of_ours():
    text, outcomes = (TESTS / "core/saxpy.ptx").read_text(), Counter()
    for seed in range(15):
        x, y = (on_device(np.ones(3, "f4"), "cpu") for _ in range(2))
        try:
            with sanitizing():
                changed = gpuops.Kernel.from_ptx(mutant(text, seed))
                changed((1,), (64,), (np.float32(2), x, y, np.int32(3)))
            outcomes[None] += 1
        except gpuops.GpuopsError as error:
            outcomes[type(error)] += 1
    assert {None, gpuops.CompileError} <= outcomes.keys()
