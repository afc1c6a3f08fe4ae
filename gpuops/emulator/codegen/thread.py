"""The native function that runs one thread: how it reaches memory, waits and fails."""

from gpuops.emulator.codegen.registers import Registers
from gpuops.emulator.native.abi import (
    VARIABLE_SHIFT,
    VARIABLE_SLOTS,
    WARP_SIZE,
    Launch,
    Region,
    Struct,
    Thread,
    ThreadState,
    slot_address,
)
from gpuops.emulator.native.ir import POINTER, U64, Block, Builder, Cell, Value, ValueLike
from gpuops.emulator.native.sites import Site, treat_volatile_as_flags
from gpuops.emulator.ptx.syntax import Location, UnsupportedPtx, Variable
from gpuops.emulator.runtime.access import checked_pointer
from gpuops.emulator.runtime.loop_limits import may_loop

ENTRY_POINT = "run_thread"
_SAVED_REGISTER_BYTES = 16


class ThreadFunction:
    def __init__(self, parameters: list[Variable]) -> None:
        self.code = Builder(ENTRY_POINT, U64, [POINTER, POINTER])
        self.launch = Struct(Launch, self.code.arguments[0])
        self.thread = Struct(Thread, self.code.arguments[1])
        self.registers = Registers(self.code)
        self.parameters = parameters
        self.sites: list[Site] = []
        self.polls = 0  # instructions so far that are meant to see other threads' writes
        self.polls_at_last_store = 0
        self.signals = False  # it has a fence or a spin loop, so what is volatile may be a flag
        self.slots = {variable: slot for slot, variable in enumerate(parameters, start=1)}
        self._waits: list[tuple[Block, Block, ThreadState]] = []
        self._start, self._faulted = self.code.new_block(), self.code.new_block()
        with self.code.inside(self._faulted):
            self.code.ret(ThreadState.FAULTED)
        self.code.block = self._start

    @property
    def lane(self) -> Value:
        return self.thread["index"] % WARP_SIZE

    def _number(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def address_of(self, variable: Variable) -> Value:
        slot = self.slots.setdefault(variable, len(self.slots) + 1)
        if slot >= VARIABLE_SLOTS:
            raise UnsupportedPtx(f"the kernel has more than {VARIABLE_SLOTS - 1} variables")
        if variable.space in ("global", "const") or not variable.size:
            # The launch places these, which keeps the compiled code fit for caching.
            table = Struct(Region, self.launch.pointer("variables"))
            return table.neighbour(self.code.constant(U64, slot))["address"]
        return self.code.constant(U64, slot_address(slot, VARIABLE_SHIFT))

    def parameter_pointer(self, parameter: Variable, offset: int) -> Value:
        start = sum(earlier.size for earlier in self.parameters[: self.parameters.index(parameter)])
        return self.launch.pointer("parameters").offset(start + offset)

    def access(self, address: Value, site: Site) -> Value:
        """The host pointer for a device address. The thread stops here if it has none."""
        pointer = checked_pointer(self.code, *self.code.arguments, address, self._number(site))
        self.code.jump_if(pointer.equals(0), self._faulted)
        return pointer

    def count_loop(self, location: Location) -> None:
        problem = "endless loop (GPUOPS_LOOP_LIMIT raises the limit)"
        site = self._number(Site(location, problem, kind="endless"))
        self.code.jump_if(~may_loop(self.code, *self.code.arguments, site), self._faulted)

    def fail(self, problem: str, location: Location, kind: str = "fault") -> None:
        self.thread["site"] = self._number(Site(location, problem, kind=kind))
        self.code.jump(self._faulted)

    def wait(
        self, state: ThreadState, problem: str, location: Location, **request: ValueLike
    ) -> None:
        """Hands control to the scheduler. Only registers outlive this, not computed values."""
        for name, value in request.items():
            self.thread[name] = value
        kind = "barrier" if state == ThreadState.AT_BARRIER else "warp-mask"
        self.thread["site"] = self._number(Site(location, problem, kind=kind))
        leave, resume = self.code.new_block(), self.code.new_block()
        self._waits.append((leave, resume, state))
        self.code.enter(leave)
        self.code.enter(resume)  # stands in for the scheduler until liveness is known

    def finish(self) -> int:
        """Adds the saving and restoring of registers. Returns the bytes that a thread needs."""
        code = self.code
        if self.signals:
            treat_volatile_as_flags(self.sites)
        resumes = [resume for _, resume, _ in self._waits]
        unset, *saved = self.registers.finish([self._start, *resumes])
        entries = [code.new_block()]
        with code.inside(entries[0]):
            for cell in unset:
                cell.set(0)  # LLVM may do anything with an undefined value
            code.jump(self._start)
        for (leave, resume, state), cells in zip(self._waits, saved, strict=True):
            with code.inside(leave):
                for cell, place in self._places(cells):
                    place.store(cell.get())
                self.thread["resume"] = len(entries)
                code.ret(state)
            entries.append(code.new_block())
            with code.inside(entries[-1]):
                for cell, place in self._places(cells):
                    cell.set(place.load(cell.type))
                code.jump(resume)
        with code.inside(code.entry):
            if self._waits:
                code.switch(self.thread["resume"], entries, entries[0])
            else:
                code.jump(entries[0])
        return _SAVED_REGISTER_BYTES * max(map(len, saved), default=0)

    def _places(self, cells: list[Cell]) -> list[tuple[Cell, Value]]:
        area = self.thread.pointer("registers")
        return [(cell, area.offset(_SAVED_REGISTER_BYTES * i)) for i, cell in enumerate(cells)]
