"""Runs a kernel that has probes, and collects what they record."""

from collections.abc import Callable

import numpy as np

from gpuops.compiler.program import Source
from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.counting.requests import ENTRY, SITE_SHIFT, Tally
from gpuops.emulator.launch import Execution
from gpuops.emulator.native.abi import Launch, Rights, Struct, words
from gpuops.emulator.native.buffers import reserve
from gpuops.emulator.native.ir import U64
from gpuops.emulator.native.sites import Site
from gpuops.emulator.options import AccessListener
from gpuops.errors import UsageError

_MAX_BLOCK_ENTRIES = 1 << 23
_BATCH_ENTRIES = 1 << 17  # enough to hide the cost of NumPy's calls
_MAX_THREADS = 1 << 10


class Trace(Launch):
    _fields_ = (*words("entries count room first_thread"),)


@lowers("probe")
def record_access(ctx: LoweringContext) -> None:
    """`probe.read [address], width, trip`, or `probe.write`."""
    needs = Rights.WRITE if ctx.choice("read", "write") == "write" else Rights.GENERIC
    target, trace = ctx.target, Struct(Trace, ctx.target.launch.address)
    actor = trace["first_thread"] + target.thread["index"] + (len(target.sites) << SITE_SHIFT)
    target.sites.append(Site(ctx.location, size=int(ctx.operands[1]), needs=needs))
    count = trace["count"]
    entry = trace.pointer("entries").offset(count.at_most(trace["room"]) * ENTRY.itemsize)
    for position, word in enumerate([actor, ctx.read(2, U64), ctx.address(0)]):
        entry.offset(8 * position).store(word)
    trace["count"] = count + 1


def run_traced(
    prepare: Callable[[Launch], Execution], source: Source, name: str, listener: AccessListener
) -> Execution:
    room = _BATCH_ENTRIES + _MAX_BLOCK_ENTRIES
    entries = np.frombuffer(reserve((room + 1) * ENTRY.itemsize), ENTRY)  # the last is a drain
    trace = Trace(entries=entries.ctypes.data, room=room)
    execution = prepare(trace)
    tally, before = Tally(execution.kernel.layout), 0

    def after_block() -> None:
        nonlocal before
        if trace.count - before > _MAX_BLOCK_ENTRIES:
            raise UsageError(
                f"a block of kernel {name!r} makes {trace.count - before:,} accesses, and "
                f"at most {_MAX_BLOCK_ENTRIES:,} can be counted; give it smaller inputs"
            )
        trace.first_thread += _MAX_THREADS
        if trace.count >= _BATCH_ENTRIES:
            tally.add(entries[: trace.count])
            trace.count = 0
        before = trace.count

    execution.run(after_block)
    if not execution.failed:
        tally.add(entries[: trace.count])
        listener(source, name, list(tally.accesses()))
    return execution
