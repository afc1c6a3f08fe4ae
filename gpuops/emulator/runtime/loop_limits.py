"""Counts loop iterations, to stop a kernel that never ends and to let Ctrl-C through."""

from gpuops.emulator.native.abi import Launch, Stop, Struct, Thread
from gpuops.emulator.native.ir import BOOL, POINTER, S32, U64, VOID, Builder, Value
from gpuops.emulator.native.routine import routine

_LOOPS_PER_CHECK = 1 << 14


def release_python(launch: Struct) -> None:
    """Lets other Python threads run. A launch takes the interpreter back to handle signals."""
    launch["python_thread"] = launch.address.code.call(POINTER, launch.pointer("save_thread"))


def resume_python(launch: Struct) -> None:
    code = launch.address.code
    code.call(VOID, launch.pointer("restore_thread"), launch.pointer("python_thread"))


@routine(BOOL, POINTER)
def check_limits(code: Builder, launch_pointer: Value) -> int:
    launch = Struct(Launch, launch_pointer)
    loops = launch["loops"]
    with code.when(loops > launch["block_loops_end"]):
        code.ret(0)
    with code.when(loops > launch["max_loops"]):
        launch["stop"] = Stop.OUT_OF_LOOPS
        code.ret(0)
    resume_python(launch)
    raised = code.call(S32, launch.pointer("check_signals"))
    release_python(launch)
    with code.when(raised.differs(0)):
        launch["stop"] = Stop.INTERRUPTED
        code.ret(0)
    limit = launch["block_loops_end"].at_most(launch["max_loops"])
    launch["next_check"] = (loops + _LOOPS_PER_CHECK).at_most(limit)
    return 1


@routine(BOOL, POINTER, POINTER, U64)
def may_loop(code: Builder, launch_pointer: Value, thread: Value, site: Value) -> int:
    launch = Struct(Launch, launch_pointer)
    launch["loops"] = loops = launch["loops"] + 1
    with code.when(loops > launch["next_check"]):
        Struct(Thread, thread)["site"] = site
        code.ret(check_limits(code, launch_pointer))
    return 1
