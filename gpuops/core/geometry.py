"""Launch geometry: sizing grids and blocks, and CUDA's limits, which every device shares."""

import math
import operator
from collections.abc import Sequence

from gpuops.compiler.entries import EntrySignature
from gpuops.devices.protocol import Extents
from gpuops.emulator.targets import MAX_CLUSTER_SIZE
from gpuops.errors import KernelFault, UsageError

MAX_GRID_X = 2**31 - 1
MAX_EXTENTS = {"grid": (MAX_GRID_X, 65535, 65535), "block": (1024, 1024, 64)}
_MAX_THREADS = 1024


def ceil_divide(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(*at_least: int) -> int:
    return 1 << (max(1, *at_least) - 1).bit_length()


def grid_of(blocks: int, y: int = 1) -> Extents:
    """Blocks past x's limit spill into z. There may be a few more, which must stay idle."""
    layers = ceil_divide(blocks, MAX_GRID_X)
    return ceil_divide(blocks, layers), y, layers


def checked_geometry(
    kernel: str, grid: Sequence[int], block: Sequence[int], shared: int, entry: EntrySignature
) -> tuple[Extents, Extents]:
    """The device checks the top limit on shared memory, which depends on the GPU."""

    def invalid(reason: str, *cause: str) -> KernelFault:
        message = f"invalid launch of kernel {kernel!r}: {reason}"
        return KernelFault(message, kind="launch", cause=cause)

    geometry = {"grid": _extents("grid", grid), "block": _extents("block", block)}
    for what, extents in geometry.items():
        if min(extents) > 0 and all(map(operator.le, extents, MAX_EXTENTS[what])):
            continue
        axes = zip("xyz", extents, MAX_EXTENTS[what], strict=True)
        # CuPy would turn 0 into 1, and run a block on a null pointer.
        for axis, extent, limit in sorted(axes, key=lambda row: row[1] != 0):
            reason = f"{what}.{axis} is {extent}, outside 1 to {limit}"
            if extent == 0:
                raise invalid(reason, what, "empty")
            if not 0 < extent <= limit:
                raise invalid(reason, f"{what}.{axis}", "negative" if extent < 0 else "too large")
    if entry.required_block not in (None, geometry["block"]):
        reason = f"the block is {geometry['block']}, and its .reqntid is {entry.required_block}"
        raise invalid(reason, "block", "required")
    if not 0 < math.prod(entry.cluster) <= MAX_CLUSTER_SIZE:
        raise invalid(
            f"a cluster has 1 to {MAX_CLUSTER_SIZE} blocks, not {entry.cluster}", "cluster"
        )
    if any(map(operator.mod, geometry["grid"], entry.cluster)):
        reason = f"the grid {geometry['grid']} is no multiple of its cluster, {entry.cluster}"
        raise invalid(reason, "grid", "cluster")
    max_threads = entry.max_threads
    threads, limit = math.prod(geometry["block"]), min(max_threads or _MAX_THREADS, _MAX_THREADS)
    if threads > limit:
        reason = f"the block has {threads} threads, and the limit is {limit}"
        raise invalid(reason + " by __launch_bounds__" * bool(max_threads), "block", "too large")
    try:
        shared = operator.index(shared)
    except TypeError:
        raise UsageError(f"shared_mem is a whole number of bytes, not {shared!r}") from None
    if shared < 0:
        raise invalid(f"shared_mem is {shared}", "shared memory", "negative")
    return geometry["grid"], geometry["block"]


def _extents(what: str, given: Sequence[int]) -> Extents:
    try:
        x, y, z = (*map(operator.index, given), *[1] * (3 - max(len(given), 1)))
    except (TypeError, ValueError):
        raise UsageError(f"a {what} is a tuple of 1 to 3 integers, not {given!r}") from None
    return x, y, z
