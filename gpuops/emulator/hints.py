"""What usually mends each kind of fault."""

from collections.abc import Sequence

from gpuops.emulator.native.abi import WARP_SIZE
from gpuops.emulator.native.sites import Site, Strength

OVERFLOW = "the index may have overflowed 32 bits; widen it before it is multiplied"
BY_KIND = {
    "out-of-bounds": "check the index against the size before the access",
    "misaligned": "a wide access needs every pointer aligned to its whole size; test each one, "
    "and fall back on single elements",
    "uninitialised": "write it on every path before it is read; shared memory, local arrays and "
    "outputs do not start as zeros",
    "barrier": "every thread that has not exited must reach the barrier; move it out of the branch",
    "warp-mask": "a mask must name just the lanes that make the call, and only they can be read; "
    "let every lane take part with a neutral value",
    "endless": "check that the counter can reach its bound in its type, and that no block waits "
    "for a later one",
}


def for_race(
    sites: Sequence[Site],
    threads: tuple[int, int],
    is_one_block: bool,
    is_aliased: bool,
    is_sampled: bool,
) -> str:
    both_write = all(site.writes for site in sites)
    if is_aliased and not both_write:
        return "in place, one thread overwrites what another has yet to read; read it first"
    if not is_one_block:
        if is_sampled and both_write and threads[0] == threads[1]:
            return "the index may have wrapped at 2^32; compute it in 64 bits"
        return (
            "blocks run in any order; use atomics, a second launch, or __threadfence() and then "
            "an atomic flag"
        )
    if both_write:
        return "give each thread its own element, use an atomic, or put a barrier between the two"
    if threads[0] // WARP_SIZE != threads[1] // WARP_SIZE:
        return "put __syncthreads() between the two"
    if any(site.strength == Strength.VOLATILE for site in sites):
        return (
            "since Volta, volatile does not keep a warp's lanes in step; use __shfl_down_sync, or "
            "put __syncwarp() between each read and write"
        )
    return (
        "put __syncthreads() between the two, or __syncwarp() if only one warp is involved; "
        "shuffles and votes do not order writes"
    )
