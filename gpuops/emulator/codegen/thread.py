"""The native function that runs one thread: how it reaches memory, waits and fails."""

import ctypes

from gpuops.emulator.async_units.bulk_groups import finish_groups
from gpuops.emulator.codegen.matrix_batch import MatrixBatch
from gpuops.emulator.codegen.registers import Registers
from gpuops.emulator.codegen.shared_window import variable_address
from gpuops.emulator.native.abi import (
    VARIABLE_SLOTS,
    WARP_SIZE,
    WHOLE_WARP,
    Launch,
    Region,
    Rights,
    Struct,
    Thread,
    ThreadState,
)
from gpuops.emulator.native.async_abi import BulkGroups
from gpuops.emulator.native.ir import POINTER, U64, Block, Builder, Value, ValueLike
from gpuops.emulator.native.routine import Routine
from gpuops.emulator.native.sites import Site, Strength
from gpuops.emulator.ptx.syntax import Location, UnsupportedPtx, Variable
from gpuops.emulator.runtime.async_copies import CopyQueue, empty_queue
from gpuops.emulator.runtime.loop_limits import may_loop
from gpuops.emulator.runtime.printf import PRINTF

ENTRY_POINT = "run_thread"


class ThreadFunction:
    def __init__(self, parameters: list[Variable], access_check: Routine) -> None:
        self.access_check = access_check
        self.code = Builder(ENTRY_POINT, U64, [POINTER, POINTER])
        self.launch = Struct(Launch, self.code.arguments[0])
        self.thread = Struct(Thread, self.code.arguments[1])
        self._file = self.thread.pointer("registers")
        self.registers = Registers(self.code, self._file)
        self.matrices = MatrixBatch(self.registers, self._wait_for_warp)
        self.parameters = parameters
        self.sites: list[Site] = []
        self.polls = 0  # instructions so far that are meant to see other threads' writes
        self.slots = {variable: slot for slot, variable in enumerate(parameters, start=1)}
        self._resumes: list[Block] = []
        self._copy_queue: int | None = None
        self._bulk_groups: int | None = None
        self.has_async_units = False
        self.exit = self.code.new_block()
        self._start, self._faulted = self.code.new_block(), self.code.new_block()
        with self.code.inside(self._faulted):
            self.code.ret(ThreadState.FAULTED)
        self.code.block = self._start

    @property
    def lane(self) -> Value:
        return self.thread["index"] % WARP_SIZE

    @property
    def waits(self) -> bool:
        return bool(self._resumes)

    @property
    def has_independent_blocks(self) -> bool:
        """Whether it has no way to tell if its blocks run at once, unless they race."""
        is_strong = (
            site.strength not in (Strength.PLAIN, Strength.IN_FLIGHT)
            and not site.needs & Rights.SHARED
            for site in self.sites
        )
        prints = PRINTF in self.code.declarations
        return not (self.polls or self.has_async_units or prints or any(is_strong))

    @property
    def copy_queue(self) -> Value:
        if self._copy_queue is None:
            self._copy_queue = self.registers.reserve(ctypes.sizeof(CopyQueue))
        return self._file.offset(self._copy_queue)

    @property
    def bulk_groups(self) -> Value:
        if self._bulk_groups is None:
            self._bulk_groups = self.registers.reserve(ctypes.sizeof(BulkGroups))
        return self._file.offset(self._bulk_groups)

    def number(self, *sites: Site) -> int:
        """Of the first. Native code finds the others after it."""
        self.sites += sites
        return len(self.sites) - len(sites)

    def require(self, condition: Value) -> None:
        """Stops the thread after a routine that has noted a fault."""
        self.code.jump_unless(condition, self._faulted)

    def address_of(self, variable: Variable) -> Value:
        slot = self.slots.setdefault(variable, len(self.slots) + 1)
        if slot >= VARIABLE_SLOTS:
            raise UnsupportedPtx(f"the kernel has more than {VARIABLE_SLOTS - 1} variables")
        if variable.space in ("global", "const") or not variable.size:
            # The launch places these, which keeps the compiled code fit for caching.
            table = Struct(Region, self.launch.pointer("variables"))
            return table.neighbour(self.code.constant(U64, slot))["address"]
        return self.code.constant(U64, variable_address(self.slots, variable, slot))

    def parameter_pointer(self, parameter: Variable, offset: int) -> Value:
        start = sum(earlier.size for earlier in self.parameters[: self.parameters.index(parameter)])
        return self.launch.pointer("parameters").offset(start + offset)

    def access(self, address: Value, site: Site) -> Value:
        """The host pointer for a device address. The thread stops here if it has none."""
        pointer = self.access_check(self.code, *self.code.arguments, address, self.number(site))
        self.require(pointer.differs(0))
        return pointer

    def count_loop(self, location: Location) -> None:
        problem = "endless loop (GPUOPS_LOOP_LIMIT raises the limit)"
        site = self.number(Site(location, problem, kind="endless"))
        self.require(may_loop(self.code, *self.code.arguments, site))

    def fail(self, problem: str, location: Location, kind: str = "fault") -> None:
        self.thread["site"] = self.number(Site(location, problem, kind=kind))
        self.code.jump(self._faulted)

    def wait(self, state: ThreadState, site: Site, **request: ValueLike) -> Block:
        """Hands control to the scheduler. Only registers outlive this, not computed values."""
        request |= {"site": self.number(site), "resume": len(self._resumes) + 1}
        for name, value in request.items():
            self.thread[name] = value
        self._resumes.append(self.code.suspend(state))
        return self._resumes[-1]

    def _wait_for_warp(self, operation: int, site: Site) -> Block:
        request = {"operation": operation, "members": WHOLE_WARP}
        resume = self.wait(ThreadState.AT_WARP_OPERATION, site, **request)
        self.code.enter(self.code.new_block())
        return resume

    def finish(self) -> None:
        code = self.code
        code.enter(self.exit)
        if self._bulk_groups is not None:  # stores that it has not waited for still land
            self.require(finish_groups(code, *code.arguments, self.bulk_groups, -1, True))
        code.ret(ThreadState.DONE)
        code.block = beginning = code.new_block()
        self.registers.finish(self._start, self._resumes)
        if self._copy_queue is not None:
            empty_queue(self.copy_queue)
        if self._bulk_groups is not None:
            self.bulk_groups.fill(0, code.constant(U64, ctypes.sizeof(BulkGroups)))
        code.jump(self._start, then=code.entry)
        if self._resumes:
            code.switch(self.thread["resume"], [beginning, *self._resumes], beginning)
        else:
            code.jump(beginning)
