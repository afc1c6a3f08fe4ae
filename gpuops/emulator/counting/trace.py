"""Runs a kernel that has probes, and collects what they record."""

from collections.abc import Callable
from typing import cast

import numpy as np

from gpuops.compiler.program import Source
from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.counting.requests import ENTRY, SITE_SHIFT, Tally
from gpuops.emulator.instructions.async_copies import copy_size
from gpuops.emulator.instructions.matrices import matrix_place
from gpuops.emulator.launch import Execution
from gpuops.emulator.native.abi import WARP_SIZE, Launch, Rights, Struct, words
from gpuops.emulator.native.buffers import reserve
from gpuops.emulator.native.ir import U64, Value
from gpuops.emulator.native.sites import Site
from gpuops.emulator.options import AccessListener
from gpuops.emulator.tensor_cores.forms import MatrixTransfer, matrix_form
from gpuops.emulator.tensor_cores.transfers import piece_offset
from gpuops.errors import UsageError

_MAX_BLOCK_ENTRIES = 1 << 23
_BATCH_ENTRIES = 1 << 17  # enough to hide the cost of NumPy's calls
_MAX_THREADS = 1 << 10


class Trace(Launch):
    _fields_ = (*words("entries count room first_thread"),)


def _record(ctx: LoweringContext, address: Value, width: int, writes: bool, trip: Value) -> None:
    target, trace = ctx.target, Struct(Trace, ctx.target.launch.address)
    site = target.number(Site(ctx.location, size=width, needs=Rights(Rights.WRITE * writes)))
    actor, count = (
        trace["first_thread"] + target.thread["index"] + (site << SITE_SHIFT),
        trace["count"],
    )
    entry = trace.pointer("entries").offset(count.at_most(trace["room"]) * ENTRY.itemsize)
    for position, word in enumerate([actor, trip, address]):
        entry.offset(8 * position).store(word)
    trace["count"] = count + 1


@lowers("probe")
def record_access(ctx: LoweringContext) -> None:
    """`probe.read [address], width, trip`, or `probe.write`."""
    writes = ctx.choice("read", "write") == "write"
    _record(ctx, ctx.address(0), int(ctx.operands[1]), writes, ctx.read(2, U64))


@lowers("probe_parts")
def record_parts(ctx: LoweringContext) -> None:
    """Before the mnemonic of a copy or of a matrix's load or store, with the trip at the end."""
    trip, mnemonic = ctx.read(-1, U64), ctx.mnemonic.partition(".")[2]
    ctx.operands = ctx.operands[:-1]
    if mnemonic.startswith("cp."):
        size, present = copy_size(ctx)
        _record(ctx, ctx.address(0), size, True, trip)
        with ctx.code.when(present.differs(0)):
            _record(ctx, ctx.address(1), size, False, trip)
    else:
        form = cast(MatrixTransfer, matrix_form(mnemonic))
        start, stride = matrix_place(ctx, form)
        pitch = stride.to(U64) * form.fragment.bits / 8
        for first in range(0, form.pieces, WARP_SIZE):
            piece = ctx.target.lane + first
            offset = piece_offset(piece, form.lines, form.piece_bytes, pitch) if form.is_wmma else 0
            with ctx.code.when(piece < form.pieces):
                _record(ctx, start + offset, form.piece_bytes, form.writes, trip)
    ctx.modifiers = []


def run_traced(
    prepare: Callable[[Launch], Execution], source: Source, name: str, listener: AccessListener
) -> Execution:
    room = _BATCH_ENTRIES + _MAX_BLOCK_ENTRIES
    entries = np.frombuffer(reserve((room + 1) * ENTRY.itemsize), ENTRY)  # the last is a drain
    trace = Trace(entries=entries.ctypes.data, room=room)
    execution = prepare(trace)
    tally, before = Tally(execution.kernel.layout), 0

    def after_turn() -> None:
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

    execution.run(after_turn)
    if not execution.failed:
        tally.add(entries[: trace.count])
        listener(source, name, list(tally.accesses()))
    return execution
