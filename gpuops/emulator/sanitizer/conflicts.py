"""CUDA's memory model for one pair of accesses to a byte: do they race?"""

from gpuops.emulator.native import sites
from gpuops.emulator.native.abi import VARIABLES_END, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    TIME_SHIFT,
    MemoryScope,
    Semantics,
    has,
    is_in_flight,
    is_plain,
    is_volatile,
    is_write,
    scope_of,
    thread_of,
)
from gpuops.emulator.sanitizer.causality import by_scope, is_known, knowledge_of
from gpuops.emulator.sanitizer.excuses import is_excused_race
from gpuops.emulator.sanitizer.flags import find_flag
from gpuops.emulator.sanitizer.happens_before import is_behind_barrier, turn_of
from gpuops.emulator.sanitizer.state import Flag, SanitizerState, ShadowCell

_NO_LIMIT = 1 << 62
_QUICK_SEARCH = 1 << 10


def descriptor_of(state: Struct, stamp: Value) -> Value:
    return state.pointer("descriptors").offset(sites.site_of(stamp) * 8).load(U64)


def _observed(state: Struct, stamp: Value) -> Value:
    return by_scope(knowledge_of(state, thread_of(stamp)), "observed", MemoryScope.DEVICE).get()


def is_observed(state: Struct, earlier: Value, stamp: Value, most_steps: int = _NO_LIMIT) -> Value:
    """Whether the later thread has read a flag that released the access, acquiring it or not."""
    return is_known(stamp.code, state.address, _observed(state, stamp), earlier, most_steps)


def is_superseded(state: Struct, earlier: Value, stamp: Value, is_shared: Value) -> Value:
    """Whether one access can take another's place in a cell. It need not find every order."""
    code = stamp.code
    answer = code.cell(BOOL, is_behind_barrier(code, state.address, earlier, stamp, is_shared))
    with code.when(~answer.get() & state["knowing_warps"].differs(0)):
        answer.set(is_observed(state, earlier, stamp, _QUICK_SEARCH))
    return answer.get() & ~is_in_flight(earlier)


def _are_morally_strong(state: Struct, earlier: Value, stamp: Value, observer: Value) -> Value:
    """Two strong accesses do not race if the scope of each holds the other's thread.

    A volatile access counts as strong only on a flag.
    """
    code, narrowest = stamp.code, scope_of(earlier).at_most(scope_of(stamp))
    reaches = code.cell(BOOL, 1)
    with code.when(narrowest < MemoryScope.DEVICE):
        turn, in_block = turn_of(state, earlier), narrowest.equals(MemoryScope.BLOCK)
        is_same_block = turn["block_start"].equals(state["block_start"])
        is_same_cluster = turn["cluster_start"].equals(state["cluster_start"])
        reaches.set(in_block.select(is_same_block, is_same_cluster))
    either = descriptor_of(state, earlier) | descriptor_of(state, stamp)
    is_flag = has(either, Semantics.OBSERVES) | (is_write(earlier & stamp) & observer.differs(0))
    return reaches.get() & (is_flag | ~(is_volatile(earlier) | is_volatile(stamp)))


def _comes_between(state: Struct, earlier: Value, middle: Value, stamp: Value) -> Value:
    code, answer = stamp.code, stamp.code.cell(BOOL, 0)
    with code.when(middle.differs(0) & (middle >> TIME_SHIFT >= earlier >> TIME_SHIFT)):
        answer.set(is_behind_barrier(code, state.address, middle, stamp, 0))
    return answer.get()


def _needs_acquire(state: Struct, cell: Struct, earlier: Value, stamp: Value) -> Value:
    """A read through L1 does, and so does a write over another that nothing here has read."""
    desc = descriptor_of(state, stamp)
    needs = stamp.code.cell(BOOL, is_plain(stamp) & ~has(desc, Semantics.BYPASSES_L1))
    with stamp.code.when(is_write(stamp)):
        needs.set(is_write(earlier) & ~has(desc, sites.UPDATES))
        for name in ("first", "latest"):
            with stamp.code.when(needs.get() & ~is_write(cell[name])):
                needs.set(~_comes_between(state, earlier, cell[name], stamp))
    return needs.get() & state["trusts_relaxed_reads"].equals(0)


def _observer(state: Struct, region: Value, address: Value, earlier: Value, stamp: Value) -> Value:
    """The last strong read of the word, if it is a flag. One that releases nothing is data too."""
    code, observer = earlier.code, earlier.code.cell(U64, 0)
    with code.when(state["has_flags"].differs(0) & ~is_plain(earlier)):
        flag = Struct(Flag, find_flag(code, state.address, region, address, 0))
        with code.when(flag.address.differs(0)):
            block, _, device = (by_scope(flag, "released", scope).get() for scope in MemoryScope)
            releases = (block | device).differs(0)
            reads_data = is_plain(stamp) & ~is_write(stamp) & ~releases
            observer.set(reads_data.select(0, flag["observer"]))
    return observer.get()


@routine(BOOL, POINTER, POINTER, POINTER, U64, U64, U64, inline=False)
def is_race(code: Builder, launch: Value, region: Value, cell: Value, *pair: Value) -> Value:
    """Of an access in the cell and one by the running block, at least one of them a write."""
    state, (address, earlier, stamp) = Struct(SanitizerState, launch), pair
    is_shared = address < VARIABLES_END

    def excuse(condition: Value) -> None:
        with code.when(condition):
            code.ret(0)

    excuse(is_excused_race(state, earlier, stamp))
    with code.when(is_in_flight(earlier)):
        code.ret(~is_shared | (earlier >> TIME_SHIFT >= state["cluster_start"]))
    excuse(is_behind_barrier(code, launch, earlier, stamp, is_shared))
    observer = _observer(state, region, address, earlier, stamp)
    with code.when(~is_plain(earlier) & ~is_plain(stamp) & ~is_in_flight(stamp)):
        excuse(_are_morally_strong(state, earlier, stamp, observer))
    # Whoever has seen a flag may read it again, or reset it.
    excuse(_comes_between(state, earlier, observer, stamp))
    with code.when(state["knowing_warps"].equals(0)):
        code.ret(1)
    needs_acquire = _needs_acquire(state, Struct(ShadowCell, cell), earlier, stamp)
    acquired = knowledge_of(state, thread_of(stamp))["acquired"]
    root = needs_acquire.select(acquired, _observed(state, stamp))
    return ~is_known(code, launch, root, earlier, _NO_LIMIT)
