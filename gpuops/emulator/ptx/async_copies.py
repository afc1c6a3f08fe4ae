"""`cp.async` in plain loads and stores, through a queue in each thread's local memory."""

import re
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

from gpuops.emulator.ptx.operands import Address, Register, typed_operands
from gpuops.emulator.ptx.syntax import Instruction, Variable

_CAPACITY = 64  # a copy that finds the queue full lands at once
# The first and the next entry, the groups committed, and then the entries of 32 bytes.
QUEUE = Variable("%%copies", "local", 16 + 32 * _CAPACITY)
EMPTY_QUEUE = f"st.local.v4.u32 [{QUEUE.name}], {{0, 0, 0, 0}};"

_START = re.compile(r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\w+)*")
_WORDS = ("%%a", "%%b", "%%c", "%%d")
_COMMIT = (
    f".reg .b32 %%groups; ld.local.u32 %%groups, [{QUEUE.name}+8];"
    f"add.u32 %%groups, %%groups, 1; st.local.u32 [{QUEUE.name}+8], %%groups;"
)


def expand_copy(instruction: Instruction) -> str | None:
    """None for the forms that need an mbarrier or a tensor map."""
    mnemonic = instruction.mnemonic
    if mnemonic == "cp.async.commit_group":
        return _COMMIT
    if mnemonic == "cp.async.wait_group":
        return _fill("finish_copies", pending=instruction.operands[0])
    if mnemonic == "cp.async.wait_all":
        return _COMMIT + _fill("finish_copies", pending=0)
    return _start(copy) if (copy := async_copy(instruction)) else None


class AsyncCopy(NamedTuple):
    to: Address
    source: Address
    size: int
    present: str  # how many bytes come from the source, where the rest are zeros
    is_predicate: bool  # whether `present` says instead to ignore the source


def async_copy(instruction: Instruction) -> AsyncCopy | None:
    if _START.fullmatch(instruction.mnemonic):
        last = -2 if "cache_hint" in instruction.mnemonic else -1
        match typed := typed_operands(instruction):
            case [Address() as to, Address() as source, int(size), *_] if size in (4, 8, 16):
                is_predicate = isinstance(limit := typed[last], Register) and limit.bits == 1
                return AsyncCopy(to, source, size, instruction.operands[last], is_predicate)
    return None


def _start(copy: AsyncCopy) -> str:
    to, source, size, present, is_predicate = copy
    count_present = f"mov.u32 %%present, {present}"
    if is_predicate:
        count_present = f"selp.u32 %%present, 0, {size}, {present}"
    load_bytes = "".join(
        f"setp.le.u32 %%p, %%present, {i}; @%%p bra LOADED; ld.global.u8 %%byte, [%%from+{i}];"
        f"bfi.b32 {_WORDS[i // 4]}, %%byte, {_WORDS[i // 4]}, {i % 4 * 8}, 8;"
        for i in range(0 if present == str(size) else size - 1)
    )
    return _fill(
        "start_copy",
        to=to.base,
        to_offset=to.offset,
        source=source.base,
        source_offset=source.offset,
        size=size,
        count_present=count_present,
        load_bytes=load_bytes,
        vector=f".v{size // 4}" * (size > 4),
        words=f"{{{', '.join(_WORDS[: size // 4])}}}",
        poison=f"{{{', '.join(['-1'] * (size // 4))}}}",
    )


def _fill(fragment: str, **fields: object) -> str:
    return _template(fragment).substitute(fields, queue=QUEUE.name, capacity=_CAPACITY)


@cache
def _template(fragment: str) -> Template:
    return Template((Path(__file__).parent / f"fragments/{fragment}.ptx").read_text("utf-8"))
