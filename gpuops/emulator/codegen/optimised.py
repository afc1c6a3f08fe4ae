"""A kernel's second compile, for large launches: optimised, with its access checks in line.

The thread function is the same IR, so a launch can change to this code between two blocks.
"""

from collections.abc import Iterable
from functools import partial

from gpuops.emulator.codegen.thread import ENTRY_POINT, ThreadFunction
from gpuops.emulator.native.abi import Launch, Struct, Thread, ThreadState
from gpuops.emulator.native.ir import POINTER, U64, Builder, Value, module_text
from gpuops.emulator.native.routine import ROUTINES, Routine
from gpuops.emulator.runtime.access import checked_pointer, return_if_plainly_allowed
from gpuops.emulator.runtime.loop_limits import may_loop
from gpuops.emulator.runtime.rounding import FUSED
from gpuops.emulator.sanitizer.races import flush_write
from gpuops.emulator.sanitizer.state import SanitizerState

_DESCRIPTORS = "@descriptors"
_WORTH_INLINING = (may_loop, *FUSED.values())


def inline_access_check(is_sanitized: bool) -> Routine:
    """It takes the place of `checked_pointer`. The site is a constant, so most of it folds away."""
    body = partial(_check_access, is_sanitized)
    return Routine("inline_access_check", POINTER, checked_pointer.parameters, body)


def _check_access(is_sanitized: bool, code: Builder, *arguments: Value) -> Value:
    launch, thread, address, site = arguments
    desc = Value(code, POINTER, _DESCRIPTORS).offset(site * 8).load(U64)
    structs = Struct(Launch, launch), Struct(Thread, thread)
    return_if_plainly_allowed(*structs, address, desc, is_sanitized)
    return checked_pointer(code, *arguments)


def optimised_module(thread: ThreadFunction, descriptors: list[int], is_sanitized: bool) -> str:
    """If threads never wait, its entry point runs a whole block of them."""
    entry, inlined = thread.code, [thread.access_check.define()]
    inlined += _inlined_routines([entry, *inlined])
    if not thread.waits:
        inlined.append(thread.code)
        thread.code.name = "one_thread"
        entry = _whole_block(thread.code.name, is_sanitized)
    for code in inlined:
        code.linkage, code.attributes = "internal", "nounwind alwaysinline"
    words = ", ".join(f"i64 {word}" for word in descriptors)
    table = f"{_DESCRIPTORS} = internal constant [{len(descriptors)} x i64] [{words}]"
    return f"{table}\n{module_text([entry, *inlined])}"


def _inlined_routines(callers: Iterable[Builder]) -> list[Builder]:
    small = [*_WORTH_INLINING, *(routine for routine in ROUTINES if routine.inline)]
    wanted = {routine.name: routine for routine in small}
    found, pending = [], list(callers)
    while pending:
        for name in pending.pop().declarations:
            if name in wanted:
                found.append(wanted.pop(name).define())
                pending.append(found[-1])
    return found


def _whole_block(thread_function: str, is_sanitized: bool) -> Builder:
    """From the thread that it is given on. It returns the first that fails, or null."""
    code = Builder(ENTRY_POINT, POINTER, [POINTER, POINTER])
    launch, threads = Struct(Launch, code.arguments[0]), Struct(Thread, code.arguments[1])
    with code.count(0, launch["thread_count"]) as index:
        thread = threads.neighbour(index)
        state = code.call(U64, thread_function, launch.address, thread.address)
        if is_sanitized:
            flush_write(Struct(SanitizerState, launch.address))
        with code.when(state.equals(ThreadState.FAULTED) | launch["stop"].differs(0)):
            thread["state"] = state
            code.ret(thread.address)
    code.ret(0)
    return code
