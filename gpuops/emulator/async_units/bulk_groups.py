"""Bulk copies to global memory, which a thread commits in groups and waits for by itself."""

from gpuops.emulator.async_units.state import drop_first, enqueue, units_of
from gpuops.emulator.async_units.transfers import CopyStage, advance
from gpuops.emulator.native.abi import Launch, Struct
from gpuops.emulator.native.async_abi import MAX_TRANSFERS, BulkGroups, Transfer
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import passed
from gpuops.emulator.runtime.proxies import moment


@routine(BOOL, POINTER, POINTER, POINTER, U64, BOOL, inline=False)
def finish_groups(code: Builder, launch: Value, thread: Value, pointer: Value, *how: Value) -> int:
    """Of the groups before `end`: the reads of their sources, and their writes if they land."""
    groups, (end, lands) = Struct(BulkGroups, pointer), how
    is_sanitized = Struct(Launch, launch)["is_sanitized"].differs(0)
    position = code.cell(POINTER, groups.pointer("first"))
    with code.loop() as finished:
        code.jump_if(position.get().equals(0), finished)
        transfer = Struct(Transfer, position.get())
        code.jump_if(transfer["group"] >= end, finished)
        position.set(transfer.pointer("next"))
        with code.when(transfer["is_read"].equals(0)):
            passed(advance(code, launch, thread, transfer.address, CopyStage.READ))
            transfer["is_read"] = 1
        with code.when(lands):
            with code.when(is_sanitized & transfer["reduction"].equals(0)):
                passed(advance(code, launch, thread, transfer.address, CopyStage.LAND))
            drop_first(launch, groups)
    return 1


@routine(BOOL, POINTER, POINTER, POINTER, POINTER, inline=False)
def start_store(code: Builder, launch: Value, thread: Value, queue: Value, pointer: Value) -> Value:
    """A kernel that never waits for its writes would fill the block's table, so they then land."""
    groups, transfer = Struct(BulkGroups, queue), Struct(Transfer, pointer)
    is_crowded = units_of(launch)["transfers_in_use"] > MAX_TRANSFERS // 2
    with code.when(is_crowded & groups["first"].differs(0)):
        oldest = Struct(Transfer, groups.pointer("first"))["group"]
        passed(finish_groups(code, launch, thread, queue, oldest + 1, 1))
    passed(advance(code, launch, thread, pointer, CopyStage.ISSUE))
    transfer["issued_at"], transfer["group"] = moment(code, launch), groups["committed"]
    return enqueue(code, thread, units_of(launch).address, queue, pointer).differs(0)
