"""A kernel's PTX to a native function."""

import ctypes
import json
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from gpuops.compiler.cache import fingerprint
from gpuops.compiler.program import Program
from gpuops.emulator.codegen.layout import Layout
from gpuops.emulator.codegen.optimised import inline_access_check, optimised_module
from gpuops.emulator.codegen.thread import ENTRY_POINT, ThreadFunction
from gpuops.emulator.codegen.translate import translate
from gpuops.emulator.native.ir import module_text
from gpuops.emulator.native.linking import cached_code, compile_ir, link
from gpuops.emulator.native.routine import Routine
from gpuops.emulator.options import Pass
from gpuops.emulator.ptx.counters import CounterMap, with_counters
from gpuops.emulator.ptx.in_flight import track_registers
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import Module
from gpuops.emulator.runtime.access import checked_pointer
from gpuops.emulator.runtime.printf import PRINTF, PRINTF_ADDRESS
from gpuops.emulator.tensor_cores.linking import MatrixProgram


class NativeKernel:
    """Its code is unloaded when it goes."""

    def __init__(
        self, program: Program, name: str, passes: Sequence[Pass], counts_lines: bool = False
    ) -> None:
        self._program, self._name, self._passes = program, name, passes
        self._counts_lines, self.counter_map = counts_lines, CounterMap()
        if passes:  # they can do anything, so the key is what comes of them
            thread = self._translate()
            self.layout = Layout.of(thread)
            self._key = [fingerprint([text := module_text([thread.code])])]
            object_code = cached_code(self._key, lambda: compile_ir(text, level=0))
        else:
            self._key = [name, program.ptx, str(program.source.is_triton), str(counts_lines)]
            layout, counter_map, object_code = cached_code(self._key, self._build).split(b"\0", 2)
            self.layout = Layout.from_bytes(layout)
            self.counter_map = CounterMap(*json.loads(counter_map))
        self._library, self.code_bytes = _link(object_code), len(object_code)
        self.last_culprit: tuple[int, Hashable] | None = None  # see sanitizer/replay.py
        self._optimised: dict[bool, Any] = {}
        self.address: int = self._library[ENTRY_POINT]
        words = self.layout.descriptors
        self.descriptors = (ctypes.c_uint64 * len(words))(*words)
        self.matrix_program = MatrixProgram(self.layout.matrix_calls)

    def optimised_address(self, is_sanitized: bool) -> int:
        def build() -> bytes:
            thread = self._translate(inline_access_check(is_sanitized))
            text = optimised_module(thread, self.layout.descriptors, is_sanitized)
            return compile_ir(text, level=2)

        if is_sanitized not in self._optimised:
            key = [*self._key, f"optimised {is_sanitized} {self.layout.descriptors}"]
            self._optimised[is_sanitized] = _link(cached_code(key, build))
        return int(self._optimised[is_sanitized][ENTRY_POINT])

    def _build(self) -> bytes:
        thread = self._translate()
        object_code = compile_ir(module_text([thread.code]), level=0)
        counter_map = json.dumps(self.counter_map).encode()
        return b"\0".join([Layout.of(thread).to_bytes(), counter_map, object_code])

    def _translate(self, access_check: Routine = checked_pointer) -> ThreadFunction:
        ptx, source = self._program.ptx, self._program.source
        if self._passes:
            module = parse_module(ptx)
            for apply in self._passes:
                apply(module, source)
            module = _prepare(module, source.is_triton)
        else:
            module = _parse(ptx, source.is_triton)
        if self._counts_lines:
            module, self.counter_map = with_counters(module, self._name)
        return translate(module, self._name, access_check)


def _link(object_code: bytes) -> Any:
    return link(object_code, ENTRY_POINT, {PRINTF: PRINTF_ADDRESS})


@lru_cache(maxsize=4)  # a module's kernels tend to load one after another
def _parse(ptx: str, is_triton: bool) -> Module:
    return _prepare(parse_module(ptx), is_triton)


def _prepare(module: Module, is_triton: bool) -> Module:
    """Triton chooses the registers itself, and for partial float8 sums leaves the wait to ptxas."""
    for function in rewrite(module).functions.values():
        if not is_triton:
            track_registers(function)
    return module
