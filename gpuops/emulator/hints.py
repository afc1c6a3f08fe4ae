"""The likeliest cure for each fault, in the words of the kernel's language."""

from typing import NamedTuple

from gpuops.compiler.source import Source
from gpuops.emulator.native.abi import WARP_SIZE, Rights
from gpuops.emulator.native.sites import Site, Strength
from gpuops.emulator.sanitizer.state import Hazard

_CUDA = {
    "out-of-bounds": "check the index against the size before the access",
    "overflow": "the index may have overflowed 32 bits; widen it before it is multiplied",
    "misaligned": "a wide access needs every pointer aligned to its whole size; test each one, "
    "and fall back on single elements",
    "uninitialised": "write it on every path before it is read, with a barrier between if another "
    "thread does; shared memory, local arrays and outputs do not start as zeros",
    "unfilled": "write it on every path before it is read; if a copy is to fill it, wait on that "
    "copy's mbarrier first, with the right parity",
    "barrier": "every thread that has not exited must reach the barrier; move it out of the branch",
    "warp-mask": "a mask must name just the lanes that make the call, and only they can be read; "
    "let every lane take part with a neutral value",
    "endless": "check that the counter can reach its bound in its type, and that no block waits "
    "for one that has no room to start",
    # Races
    "in place": "in place, one thread overwrites what another has yet to read; read it first",
    "wrapped": "the index may have wrapped at 2^32; compute it in 64 bits",
    "blocks": "blocks run in any order; use atomics, a second launch, or __threadfence() and then "
    "an atomic flag",
    "acquire": "the later thread has seen the flag, but not acquired it, so L1 may be stale; put "
    "__threadfence() after reading the flag, or read the data as volatile or with __ldcg",
    "proxy": "each thread that writes must run fence.proxy.async after its writes, and then pass "
    "the barrier before the copy or the wgmma",
    "refilled": "before a buffer is filled again, its last copy must have been waited for, and "
    "all its readers must have released it, at a barrier or an mbarrier that this thread waits on",
    "scope": "an atomic's scope must hold the other thread; drop the _block suffix or widen it",
    "writes": "give each thread its own element, use an atomic, or put a barrier between the two",
    "descriptor": "check the descriptor's address, its leading and stride byte offsets, and its "
    "swizzle",
    "warps": "put __syncthreads() between the two",
    "volatile": "since Volta, volatile does not keep a warp's lanes in step; use __shfl_down_sync, "
    "or put __syncwarp() between each read and write",
    "lanes": "put __syncthreads() between the two, or __syncwarp() if only one warp is involved; "
    "shuffles and votes do not order writes",
}
_TRITON = _CUDA | {
    "out-of-bounds": "give the access a `mask=` that keeps each offset within the tensor's size, "
    "and check the strides",
    "overflow": "the offset may have overflowed 32 bits; use `.to(tl.int64)` before multiplying",
    "misaligned": "check what `tl.multiple_of` and `tl.max_contiguous` promise of this pointer",
    "uninitialised": "`torch.empty` does not start as zeros; use `torch.zeros`, store to it "
    "first, or leave those elements out with `mask=`",
    "endless": "check that the loop can end, that a lock is released, and that no program waits "
    "for one that has no room to start",
    "in place": "in place, one thread overwrites what another has yet to read; write to another "
    "tensor, or within one program put `tl.debug_barrier()` between the two",
    "blocks": "programs run in any order; keep each to its own elements with `mask=`, or use "
    "`tl.atomic_add` or a second launch. A lock needs `tl.debug_barrier()` before its release",
    "acquire": "the later program has seen the flag, but not acquired it; read the flag with an "
    'atomic that has `sem="acquire"`, or load the data with `cache_modifier=".cg"`',
    "scope": 'an atomic that other programs share needs `scope="gpu"`',
    "writes": "give each offset its own element with `mask=`, use an atomic, or put "
    "`tl.debug_barrier()` between two stores",
    **dict.fromkeys(
        ["warps", "volatile", "lanes"],
        "a program's threads do not run in step; put `tl.debug_barrier()` between the two",
    ),
}


class Actor(NamedTuple):
    """A thread at an instruction."""

    site: Site
    thread: int
    block: int
    name: str


def hint_for(source: Source, topic: str) -> str:
    """The topic is a kind of fault, or one of its causes."""
    return (_TRITON if source.is_triton else _CUDA).get(topic, "")


def async_hint(source: Source, hazard: Hazard, first: Actor, second: Actor) -> str:
    """For a race whose cure lies with the later access."""
    if hazard == Hazard.UNFENCED:
        return hint_for(source, "proxy")
    if first.site.hint and not first.site.writes:  # it is an asynchronous read itself
        return ""
    if second.site.strength == Strength.IN_FLIGHT and second.site.needs & Rights.SHARED:
        return hint_for(source, "refilled")
    return second.site.hint if hazard == Hazard.OVERWRITTEN or not first.site.hint else ""


def race_topic(first: Actor, second: Actor, is_aliased: bool, is_sampled: bool) -> str:
    both_write = first.site.writes and second.site.writes
    strengths = {first.site.strength, second.site.strength}
    if min(strengths) in (Strength.BLOCK_ATOMIC, Strength.CLUSTER_ATOMIC):
        return "scope"
    if is_aliased and not both_write:
        return "in place"
    if first.block != second.block:
        return (
            "wrapped" if is_sampled and both_write and first.thread == second.thread else "blocks"
        )
    if both_write:
        return "writes"
    if first.thread // WARP_SIZE != second.thread // WARP_SIZE:
        return "warps"
    return "volatile" if Strength.VOLATILE in strengths else "lanes"
