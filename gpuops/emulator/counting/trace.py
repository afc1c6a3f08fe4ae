"""Runs a kernel that has probes, and collects what they record."""

from collections.abc import Callable

import numpy as np

from gpuops.compiler.program import Source
from gpuops.emulator.buffers import reserve
from gpuops.emulator.counting.requests import ENTRY, SITE_SHIFT, Tally
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import U64
from gpuops.emulator.launch import Execution
from gpuops.emulator.options import Listener
from gpuops.emulator.records import Launch, Record, Rights, words
from gpuops.emulator.sites import Site
from gpuops.emulator.step import Step
from gpuops.errors import UsageError

_MAX_BLOCK_ENTRIES = 1 << 23
_BATCH_ENTRIES = 1 << 17  # enough to hide the cost of NumPy's calls
_MAX_THREADS = 1 << 10


class Trace(Launch):
    _fields_ = (*words("entries count room first_thread"),)


@lowers("probe")
def record_access(step: Step) -> None:
    """`probe.read [address], width, trip`, or `probe.write`."""
    needs = Rights.WRITE if step.choice("read", "write") == "write" else Rights.GENERIC
    target, trace = step.target, Record(Trace, step.target.launch.address)
    actor = trace["first_thread"] + target.thread["index"] + (len(target.sites) << SITE_SHIFT)
    target.sites.append(Site(step.location, size=int(step.operands[1]), needs=needs))
    count = trace["count"]
    entry = trace.pointer("entries").offset(count.at_most(trace["room"]) * ENTRY.itemsize)
    for position, word in enumerate([actor, step.read(2, U64), step.address(0)]):
        entry.offset(8 * position).store(word)
    trace["count"] = count + 1


def run_traced(
    prepare: Callable[[Launch], Execution], source: Source, name: str, listener: Listener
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
