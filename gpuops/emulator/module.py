"""A compiled program, loaded on the CPU."""

import ctypes
import math
import operator
import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gpuops.compiler.program import Program
from gpuops.compiler.resources import resources_of
from gpuops.emulator import instructions  # noqa: F401  (fills the table of lowerings)
from gpuops.emulator.codegen.jit import NativeKernel
from gpuops.emulator.dispatch import Numbers
from gpuops.emulator.faults import describe_location, error_of, is_read_race_in_a_warp
from gpuops.emulator.launch import NO_LIMIT, Execution, LaunchRequest, require_room
from gpuops.emulator.line_coverage.counters import KernelCounters, counters_of, counts_lines
from gpuops.emulator.native.abi import Launch, Rights
from gpuops.emulator.native.buffers import GlobalBuffer
from gpuops.emulator.options import Extents, LaunchOptions, Pass, PrintBudget, Sample
from gpuops.emulator.ptx.approximate import make_movable
from gpuops.emulator.ptx.lockstep import keep_in_step
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import Module, UnsupportedPtx, Variable
from gpuops.emulator.runtime.printf import printing_within
from gpuops.emulator.sanitizer.excuses import excuse
from gpuops.emulator.sanitizer.replay import run_sanitized
from gpuops.emulator.sanitizer.state import SanitizerState
from gpuops.emulator.schedules import IN_ORDER, Schedule
from gpuops.emulator.targets import H100, Target
from gpuops.errors import KernelFault, UsageError

# Launches run one at a time, as on one stream. Atomics and LLVM both rely on that.
_LOCK = threading.RLock()


class LoadedProgram:
    """Its `__device__` and `__constant__` variables keep their values between launches."""

    def __init__(
        self, program: Program, target: Target = H100, buffer: type[GlobalBuffer] = GlobalBuffer
    ) -> None:
        self._program, self._target, self._new_buffer = program, target, buffer
        self._kernels: dict[tuple[str, tuple[Pass, ...], bool], NativeKernel] = {}
        self._counters: dict[NativeKernel, KernelCounters] = {}
        self._globals: dict[str, GlobalBuffer] = {}
        self._own_passes: tuple[Pass, ...] = ()
        self._registers: dict[str, int] = {}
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
        cluster = self._program.signature(name).cluster
        request = LaunchRequest(
            *(grid, block, cluster, arguments, dynamic_shared),
            _chosen(grid, cluster, sample),
            options.schedule,
            min(sample.max_loops, NO_LIMIT) if sample else NO_LIMIT,
            min(options.loop_limit, NO_LIMIT),
            options.patience,
            not log,  # a guarded run tries each size once
            partial(self.registers, name),
        )
        with _LOCK, printing_within(options.printing or PrintBudget()):
            prepare = partial(self._prepare, name, request, options)
            if listener:
                from gpuops.emulator.counting.trace import run_traced  # SciPy is slow to load

                execution = run_traced(prepare, self._program.source, name, listener)
            elif options.is_sanitized or sample:
                racing = self._race_in_reverse(name, request, options)
                execution = racing or self._run_sanitized(name, prepare, options)
            else:
                execution = prepare(Launch())
                execution.run()
            if counters := self._counters.get(execution.kernel):
                counters.hand_in(options)
        error = error_of(name, self._program.source, execution)
        if options.monitor:
            options.monitor.count_launch()
        if log:
            log.launches += 1
            log.threads += execution.block_count * math.prod(block)
            log.loops += execution.launch.loops
            log.longest_wait = max(log.longest_wait, execution.longest_wait)
            log.crowding = max(log.crowding, execution.crowding)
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

    def registers(self, name: str) -> int:
        """Of a thread, as the assembler has it."""
        if name not in self._registers:
            source, architecture = self._program.source, self._target.name
            self._registers[name] = resources_of(source, name, architecture).registers
        return self._registers[name]

    def _kernel(self, name: str, options: LaunchOptions) -> NativeKernel:
        passes, counts = (*options.passes, *self._own_passes), counts_lines(options)
        if options.moves and self._may_approximate:
            passes, counts = (*passes, make_movable), False
        return self._kernels.get((name, passes, counts)) or self._load(name, passes, counts)

    def _prepare(
        self, name: str, request: LaunchRequest, options: LaunchOptions, state: Launch
    ) -> Execution:
        state.moves = ctypes.addressof(options.moves) if options.moves else 0
        kernel = self._kernel(name, options)
        if options.excused and isinstance(state, SanitizerState):
            excuse(state, kernel.layout.sites, options.excused)
        execution = Execution(self._target, kernel, self._globals, request, state)
        if counters := self._counters.get(kernel):
            counters.note_run(execution)
        return execution

    def _race_in_reverse(
        self, name: str, request: LaunchRequest, options: LaunchOptions
    ) -> Execution | None:
        """Whoever takes a lock first needs no acquire, so the others must get to be first too."""
        is_plain = options.schedule == IN_ORDER and not options.sample
        if not (is_plain and self._kernel(name, options).layout.may_take_locks):
            return None
        # In a grid that is not resident whole, blocks may rightly wait for earlier ones.
        fits = math.prod(request.grid) <= self._target.multiprocessors
        schedule = Schedule("reversed" if fits else "forward", "reversed", "reversed")
        prepare = partial(self._prepare, name, request._replace(schedule=schedule), options)
        source, judge = self._program.source, options.judge

        def is_no_finding(execution: Execution) -> bool:
            fault = error_of(name, source, execution)
            if not (isinstance(fault, KernelFault) and fault.lacks_acquire):
                return True
            return bool(judge and judge.waives(name, fault))

        with printing_within(PrintBudget(characters=-1)):
            unchecked = judge.unchecked(name) if judge else ()
            return run_sanitized(prepare, options, unchecked, is_no_finding, source.is_triton)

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

    def _load(self, name: str, passes: tuple[Pass, ...], counts: bool) -> NativeKernel:
        try:
            kernel = NativeKernel(self._program, self._program.entry(name), passes, counts)
        except UnsupportedPtx as error:
            heading = f"the CPU device cannot run kernel {name!r}: {error!s:.2000}"
            lines = [heading, *describe_location(self._program.source, error.location or ())]
            raise UnsupportedPtx("\n".join(lines)) from None
        require_room(self._target, kernel.layout)
        self._allocate_globals(kernel.layout.variables)
        if counts:
            self._counters[kernel] = counters_of(name, self._program.source, kernel.counter_map)
        self._kernels[name, passes, counts] = kernel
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


def _chosen(grid: Extents, cluster: Extents, sample: Sample | None) -> Numbers:
    """The clusters that hold the blocks of the sample."""
    count = math.prod(grid)
    if sample is None:
        return range(count // math.prod(cluster))
    chosen = sorted(set(map(operator.index, sample.choose(count))))
    if chosen and not 0 <= chosen[0] <= chosen[-1] < count:
        raise UsageError(f"blocks {chosen[0]} to {chosen[-1]} were chosen from a grid of {count}")
    (width, height, _), (x, y, z) = grid, cluster

    def holder(block: int) -> int:
        row = block // width // height // z * (height // y) + block // width % height // y
        return row * (width // x) + block % width // x

    return np.array(sorted(set(map(holder, chosen))), np.uint64)
