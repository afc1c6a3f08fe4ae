"""A kernel's PTX to a native function."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gpuops.compiler.program import Program
from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.codegen.thread import ENTRY_POINT
from gpuops.emulator.codegen.translate import translate
from gpuops.emulator.native.linking import cached_code, compile_ir, link
from gpuops.emulator.options import Pass
from gpuops.emulator.ptx.in_flight import track_registers
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import Module
from gpuops.emulator.runtime.printf import PRINTF, PRINTF_ADDRESS
from gpuops.emulator.tensor_cores.linking import MatrixProgram


@dataclass(frozen=True)
class NativeKernel:
    layout: Layout
    descriptors: ctypes.Array[ctypes.c_uint64]
    address: int
    library: Any  # the code is unloaded when this goes
    matrix_program: MatrixProgram


def load_kernel(program: Program, name: str, passes: Sequence[Pass]) -> NativeKernel:
    is_triton = program.source.is_triton

    def build() -> bytes:
        text, layout = translate(_parse(program.ptx, is_triton), name)
        return layout.to_bytes() + b"\0" + compile_ir(text, level=0)

    if passes:  # they can do anything, so the key is what comes of them
        module = parse_module(program.ptx)
        for apply in passes:
            apply(module, program.source)
        text, layout = translate(_prepare(module, is_triton), name)
        object_code = cached_code([text], lambda: compile_ir(text, level=0))
    else:
        key = [name, program.ptx, str(is_triton)]
        description, _, object_code = cached_code(key, build).partition(b"\0")
        layout = Layout.from_bytes(description)
    library = link(object_code, ENTRY_POINT, {PRINTF: PRINTF_ADDRESS})
    descriptors = (ctypes.c_uint64 * len(layout.descriptors))(*layout.descriptors)
    matrix_program = MatrixProgram(layout.matrix_calls)
    return NativeKernel(layout, descriptors, library[ENTRY_POINT], library, matrix_program)


@lru_cache(maxsize=4)  # a module's kernels tend to load one after another
def _parse(ptx: str, is_triton: bool) -> Module:
    return _prepare(parse_module(ptx), is_triton)


def _prepare(module: Module, is_triton: bool) -> Module:
    """Triton chooses the registers itself, and for partial float8 sums leaves the wait to ptxas."""
    for function in rewrite(module).functions.values():
        if not is_triton:
            track_registers(function)
    return module
