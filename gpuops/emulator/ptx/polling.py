"""Tells flags from data, by where the value of each load and atomic goes.

A load that is a flag becomes a relaxed one, and a store that may set one becomes volatile or
relaxed. An atomic whose result is unused gets `_` for it.
"""

import re
from collections.abc import Iterator

from gpuops.emulator.ptx.data_flow import NAME, DataFlow, address_of, reach
from gpuops.emulator.ptx.syntax import Function, Instruction

_SHARES_MEMORY = re.compile(r"atom\.|red\.|ld\b.*\.(?:volatile|cv|cg|relaxed|acquire)\.")
# NVRTC drops `volatile` from a store to another block's shared memory.
_UNCACHED_STORE = re.compile(r"st(?:\.weak)?(?:(?:\.global)?\.(?:cg|wt)|\.shared::cluster)\.")
_UNCACHED = {"volatile", "cv", "cg", "wt"}
_COMPARING = {"cas", "exch", "min", "max", "and", "or"}
_MASKING = {"and", "shr", "bfe", "cvt"}
_FENCES = {"membar", "fence"}


def mark_flags(function: Function) -> None:
    if not any(_SHARES_MEMORY.match(instruction.mnemonic) for instruction in function.instructions):
        return
    flow = DataFlow(function)
    spins = set(_spins(flow))
    flags = {*spins, *_single_polls(flow, function, spins)}
    for position in {*flags, *_peeks(flow), *_stores_to(flow, spins)}:
        function.body[position] = _with_order(flow.body[position], "relaxed.sys")
    has_flags = bool(flags) or any(_observes(flow, position) for position in flow.body)
    for position, access in flow.body.items():
        if has_flags and _UNCACHED_STORE.match(access.mnemonic):
            function.body[position] = _with_order(access, "volatile")
        elif access.opcode == "atom" and not _observes(flow, position):
            sinks = NAME.sub("_", access.operands[0])
            function.body[position] = access._replace(operands=[sinks, *access.operands[1:]])


def _with_order(access: Instruction, order: str) -> Instruction:
    kept = [word for word in access.modifiers if word not in {*_UNCACHED, "nc", "weak"}]
    return access._replace(mnemonic=".".join([access.opcode, order, *kept]))


def _observes(flow: DataFlow, position: int) -> bool:
    access = flow.body[position]
    is_strong = access.opcode == "atom" or (access.opcode == "ld" and _is_strong(access))
    return is_strong and any(map(flow.users.get, flow.results[position]))


def _is_strong(load: Instruction) -> bool:
    return not {"relaxed", "acquire"}.isdisjoint(load.modifiers)


def _is_syncthreads(instruction: Instruction | None) -> bool:
    if instruction is None or not instruction.mnemonic.startswith(("bar.", "barrier.")):
        return False
    if "red" in instruction.modifiers:
        return len(instruction.operands) == 3  # a fourth would be a count of threads
    return "warp" not in instruction.modifiers and instruction.operands == ["0"]


def _weak_loads(flow: DataFlow, is_uncached: bool) -> Iterator[int]:
    for position, load in flow.body.items():
        words = set(load.modifiers)
        is_weak = not _is_strong(load) and words.isdisjoint({"param", "local", "const"})
        if load.opcode == "ld" and is_weak and is_uncached != words.isdisjoint(_UNCACHED):
            yield position


def _spins(flow: DataFlow) -> Iterator[int]:
    """Loads whose value decides whether a loop around them goes on."""
    loads = list(_weak_loads(flow, is_uncached=True))
    steering: set[int] = set()
    for end, start in flow.jumps.items():
        loop = range(start + 1, end + 1)
        if loop and any(at in loop for at in loads):
            exits = [at for at, to in flow.jumps.items() if at in loop and to not in loop]
            steering |= flow.steering(exits, loop)
    is_in_cluster = any(instruction.opcode == "mapa" for instruction in flow.body.values())
    for position in steering.intersection(loads):
        is_private = "shared" in flow.body[position].modifiers and not is_in_cluster
        if not is_private or _repeats_between_barriers(flow, position):
            yield position


def _repeats_between_barriers(flow: DataFlow, position: int) -> bool:
    """If not, a load of shared memory waits for nobody: the barrier does."""
    return position in reach(
        flow.successors[position],
        lambda at: () if _is_syncthreads(flow.body.get(at)) else flow.successors[at],
    )


def _single_polls(flow: DataFlow, function: Function, spins: set[int]) -> Iterator[int]:
    """A spin's first read, which comes before its loop, and volatile reads that are only tested."""
    places = {address_of(flow.body[at]) for at in spins}
    lines = {flow.body[at].location for at in spins if flow.body[at].location}
    # A caller may spin on what a function returns, unless that is a collective's result.
    is_collective = any(map(_is_syncthreads, flow.body.values()))
    returned = flow.feeding([] if is_collective else [result.name for result in function.results])
    for position in _weak_loads(flow, is_uncached=True):
        load, values = flow.body[position], flow.results[position]
        is_like_spin = address_of(load) in places or load.location in lines
        is_flag = _is_tested(flow, position) or not returned.isdisjoint(values)
        if (is_like_spin and not flow.deciding.isdisjoint(values)) or (
            is_flag and "cg" not in load.modifiers
        ):
            yield position


def _is_tested(flow: DataFlow, position: int) -> bool:
    """As in `if (*ready & 1)`, or in `if (*ready == epoch) { __threadfence(); ... }`."""

    def users(at: int) -> Iterator[int]:
        if at == position or flow.body[at].opcode in _MASKING:
            yield from (user for name in flow.results[at] for user in flow.users[name])

    steps = reach(users(position), users)
    tests = [at for at in steps if flow.body[at].opcode not in _MASKING]
    if not tests or any(flow.body[at].opcode != "setp" for at in tests):
        return False
    is_constant = all(len(flow.sources[at]) == 1 for at in steps)
    is_shared = "shared" in flow.body[position].mnemonic  # where `if (*ready)` wants a barrier
    return (is_constant and not is_shared) or _leads_to_fence(flow, position)


def _leads_to_fence(flow: DataFlow, position: int) -> bool:
    """Whether a fence may come next, on one side of a branch that the load decides."""

    def is_passed(at: int) -> bool:
        found = flow.body.get(at)
        return not found or not (found.opcode in {*_FENCES, "bar", "bra"} or address_of(found))

    def next_stop(start: int) -> Instruction | None:
        stop = next((at for at in range(start, flow.end) if not is_passed(at)), flow.end)
        return flow.body.get(stop)

    branch = next((at for at in flow.jumps if at > position), None)
    if branch is None or flow.feeding(flow.sources[branch]).isdisjoint(flow.results[position]):
        return False
    stops = map(next_stop, flow.successors[branch])
    return any(stop and stop.opcode in _FENCES for stop in stops)


def _stores_to(flow: DataFlow, spins: set[int]) -> Iterator[int]:
    """Volatile ones to a word that is spun on. They may meet before anyone has polled it."""
    places = {address_of(flow.body[at]) for at in spins}
    for position, store in flow.body.items():
        if store.mnemonic.startswith("st.volatile") and address_of(store) in places:
            yield position


def _peeks(flow: DataFlow) -> Iterator[int]:
    """Loads that decide about a later atomic that compares, which puts them right.

    That is how every `atomicCAS` loop starts, and how `if (v > *top) atomicMax(top, v)` works.
    """
    atomics = [
        at
        for at, atomic in flow.body.items()
        if atomic.opcode in ("atom", "red") and not _COMPARING.isdisjoint(atomic.modifiers)
    ]
    if not atomics:
        return
    deciding = flow.deciding | flow.feeding([name for at in atomics for name in flow.sources[at]])
    arrays = {at: flow.arrays(at) for at in atomics}
    # These are mere stores, such as an unlock, and put no other word right.
    stores = {at for at in atomics if "exch" in flow.body[at].modifiers and not _observes(flow, at)}
    barriers = [at for at, found in flow.body.items() if found.mnemonic.startswith("bar.sync")]
    for position in [*_weak_loads(flow, is_uncached=False), *_weak_loads(flow, is_uncached=True)]:
        if not deciding.isdisjoint(flow.results[position]):
            end = next((at for at in barriers if at > position), flow.end)
            own, place = flow.arrays(position), address_of(flow.body[position])
            if any(
                address_of(flow.body[at]) == place if at in stores else own & arrays[at]
                for at in atomics
                if position < at < end
            ):
                yield position
