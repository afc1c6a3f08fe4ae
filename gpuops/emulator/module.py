"""A compiled program, loaded on the CPU."""

import ctypes
import math
import operator
import threading
from collections.abc import Callable, Sequence

import numpy as np

from gpuops.compiler.program import Program
from gpuops.emulator import instructions  # noqa: F401  (fills the table of lowerings)
from gpuops.emulator.codegen.jit import NativeKernel, load_kernel
from gpuops.emulator.faults import describe_location, error_of, is_read_race_in_a_warp
from gpuops.emulator.launch import NO_LIMIT, Execution, require_room
from gpuops.emulator.native.abi import Launch, Rights
from gpuops.emulator.native.buffers import GlobalBuffer
from gpuops.emulator.options import Extents, LaunchOptions, Pass, PrintBudget, Sample
from gpuops.emulator.ptx.approximate import make_movable
from gpuops.emulator.ptx.lockstep import keep_in_step
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import Module, UnsupportedPtx, Variable
from gpuops.emulator.runtime.printf import printing_within
from gpuops.emulator.sanitizer.replay import run_sanitized
from gpuops.emulator.targets import H100, Target
from gpuops.errors import UsageError

# Launches run one at a time, as on one stream. Atomics and LLVM both rely on that.
_LOCK = threading.RLock()


class LoadedProgram:
    """Its `__device__` and `__constant__` variables keep their values between launches."""

    def __init__(
        self, program: Program, target: Target = H100, buffer: type[GlobalBuffer] = GlobalBuffer
    ) -> None:
        self._program, self._target, self._new_buffer = program, target, buffer
        self._kernels: dict[tuple[str, tuple[Pass, ...]], NativeKernel] = {}
        self._globals: dict[str, GlobalBuffer] = {}
        self._own_passes: tuple[Pass, ...] = ()
        self._may_approximate = ".approx." in program.ptx or ".full." in program.ptx

    def launch(
        self,
        name: str,
        grid: Extents,
        block: Extents,
        arguments: Sequence[bytes],
        dynamic_shared: int,
        options: LaunchOptions,
    ) -> None:
        sample, listener, log = options.sample, options.listener, options.log
        checks = options.is_sanitized
        with _LOCK, printing_within(options.printing or PrintBudget()):
            settings = (
                *(self._globals, grid, block, arguments, dynamic_shared),
                _blocks(math.prod(grid), sample),
                min(sample.max_loops, NO_LIMIT) if sample else NO_LIMIT,
                min(options.loop_limit, NO_LIMIT),
            )

            def prepare(state: Launch) -> Execution:
                passes = (*options.passes, *self._own_passes)
                if options.moves and self._may_approximate:
                    passes, state.moves = (*passes, make_movable), ctypes.addressof(options.moves)
                kernel = self._kernels.get((name, passes)) or self._load(name, passes)
                return Execution(self._target, kernel, *settings, state)

            if listener:
                from gpuops.emulator.counting.trace import run_traced  # SciPy is slow to load

                execution = run_traced(prepare, self._program.source, name, listener)
            elif checks or sample:
                execution = self._run_sanitized(name, prepare, options)
            else:
                execution = prepare(Launch())
                execution.run()
        error = error_of(name, self._program.source, execution)
        if options.monitor:
            options.monitor.count_launch()
        if log:
            log.launches += 1
            log.threads += execution.block_count * math.prod(block)
            log.loops += execution.launch.loops
            if error:
                log.note(error)
        if error:
            raise error

    def variable(self, symbol: str) -> GlobalBuffer:
        """It may be asked for before any kernel is loaded, and need not be used by one."""
        with _LOCK:
            if symbol not in self._globals:
                module = rewrite(parse_module(self._program.ptx))
                self._allocate_globals(_with_pointees(module, module.scope.variables[symbol]))
            return self._globals[symbol]

    def _run_sanitized(
        self, name: str, prepare: Callable[[Launch], Execution], options: LaunchOptions
    ) -> Execution:
        judge, source = options.judge, self._program.source

        def is_waived(execution: Execution) -> bool:
            if source.needs_lockstep and not self._own_passes and is_read_race_in_a_warp(execution):
                self._own_passes = (keep_in_step,)  # which is slow, and seldom matters
                return True
            error = judge and error_of(name, source, execution)
            return bool(judge and error and judge.waives(name, error))

        while True:  # once more for each kind that is newly waived
            unchecked = judge.unchecked(name) if judge else ()
            if execution := run_sanitized(prepare, options, unchecked, is_waived, source.is_triton):
                return execution

    def _load(self, name: str, passes: tuple[Pass, ...]) -> NativeKernel:
        try:
            kernel = load_kernel(self._program, self._program.entry(name), passes)
        except UnsupportedPtx as error:
            heading = f"the CPU device cannot run kernel {name!r}: {error!s:.2000}"
            lines = [heading, *describe_location(self._program.source, error.location or ())]
            raise UnsupportedPtx("\n".join(lines)) from None
        require_room(self._target, kernel.layout)
        self._allocate_globals(kernel.layout.variables)
        self._kernels[name, passes] = kernel
        return kernel

    def _allocate_globals(self, variables: list[Variable]) -> None:
        rights = {"global": Rights.GLOBAL | Rights.WRITE, "const": Rights.CONST}
        new = [var for var in variables if var.space in rights and var.name not in self._globals]
        for variable in new:
            self._globals[variable.name] = self._new_buffer(variable.size, rights[variable.space])
        for variable in new:
            buffer = self._globals[variable.name]
            buffer.note_written(0, variable.size)
            buffer.bytes[: len(variable.data)] = np.frombuffer(variable.data, np.uint8)
            for offset, target, addend in variable.pointers:
                address = self._globals[target].address + addend
                buffer.bytes[offset : offset + 8].view(np.uint64)[0] = address


def _with_pointees(module: Module, variable: Variable) -> list[Variable]:
    reached, names = [variable], {variable.name}
    for holder in reached:
        for _, name, _ in holder.pointers:
            if name not in module.scope.variables:
                raise UnsupportedPtx(f"{holder.name} holds a pointer to the function {name}")
            if name not in names:
                names.add(name)
                reached.append(module.scope.variables[name])
    return reached


def _blocks(count: int, sample: Sample | None) -> list[range]:
    if sample is None:
        return [range(count)]
    chosen = sorted(set(map(operator.index, sample.choose(count))))
    if chosen and not 0 <= chosen[0] <= chosen[-1] < count:
        raise UsageError(f"blocks {chosen[0]} to {chosen[-1]} were chosen from a grid of {count}")
    return [range(block, block + 1) for block in chosen]
