"""Plans the launches of the pools, and of their gradients."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.contraction.windows import Slide, placements, window_fields, window_index_bits
from gpuops.core.geometry import ceil_divide, grid_of
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn, sibling
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.views import planned_address
from gpuops.core.walk import (
    VECTOR_BYTES,
    Operand,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import DType, compute_dtype

_THREADS, _WARP, _PATCH = 256, 32, 3
_MIN_TEAM_TAPS, _TAPS_PER_THREAD = 32, 8
_STAGED_BYTES = 32 << 10  # at most, which leaves room for seven blocks on an H100's SM
_STAGED_ROUNDS = 4  # the windows that a team should get, to be worth the copy's barrier

PATHS = [team + staged for team in ("thread", "warp", "block") for staged in ("", " staged")]


def team_for(window: list[Slide]) -> tuple[int, int]:
    """The height and the width of the threads that share a window, each a power of two."""
    height, width = (min(slide.size, slide.extent) for slide in window)
    if height * width < _MIN_TEAM_TAPS:
        return 1, 1
    threads = min(1 << (height * width // _TAPS_PER_THREAD).bit_length(), _THREADS)
    across = min(1 << (width - 1).bit_length(), threads)
    return threads // across, across


class _Staging(NamedTuple):
    results: int  # of one block: whole rows
    shared_bytes: int


def _plan_staging(window: list[Slide], x: Tensor, out: Tensor) -> _Staging | None:
    """None unless x is one aligned run, the windows skip none of it, and a row of them fits."""
    down, across = window
    is_one_run = x.is_contiguous and planned_address(x) % VECTOR_BYTES == 0
    if not (is_one_run and out.is_contiguous) or any(s.stride > s.span for s in window):
        return None
    teams = _THREADS // math.prod(team_for(window))
    rows = max(_STAGED_ROUNDS * teams // across.results, 1)
    while rows:
        crossings = ceil_divide(rows - 1, down.results)  # from one image to the next
        left_over = max(down.extent - down.results * down.stride, 0)
        under = (rows - 1) * down.stride + down.span + crossings * left_over
        needed = min(under, (crossings + 1) * down.extent) * across.extent * x.itemsize
        if needed <= _STAGED_BYTES:  # and either end may be widened to a vector's
            return _Staging(rows * across.results, needed + 2 * VECTOR_BYTES)
        rows //= 2
    return None


def path_for(window: list[Slide], x: Tensor, out: Tensor) -> str:
    threads = math.prod(team_for(window))
    team = "thread" if threads == 1 else "warp" if threads <= _WARP else "block"
    return team + " staged" * bool(_plan_staging(window, x, out))


@cache
def _kernel(file: str, name: str, dtype: DType, index_bits: int, pool: str = "") -> Kernel:
    return instantiate(
        Path(__file__).with_name(file),
        f"pool_{name}_{dtype}_strided{index_bits}",
        Pool=pool,
        T=dtype,
        Real=compute_dtype(dtype),
        Index=index_dtype(index_bits),
        threads=_THREADS,
        patch=_PATCH,
    )


def _index_bits(window: list[Slide], *tensors: Tensor) -> int:
    operands = (Operand.broadcast(tensor, 4) for tensor in tensors)
    return window_index_bits(window, *operands, spare_taps=_PATCH * max(team_for(window)))


def _bind_teams(
    kernel: Kernel,
    window: list[Slide],
    x: Tensor,
    out: Tensor,
    index_bits: int,
    *flags: np.bool_,
    staging: _Staging | None = None,
) -> BoundKernel:
    image, output = Operand.broadcast(x, 4), Operand.broadcast(out, 4)
    height, width = team_for(window)
    teams = _THREADS // (height * width)
    share, shared_bytes = staging or (teams, 0)
    return kernel.bind(
        grid_of(ceil_divide(out.size, share)),
        (height * width, teams),
        (
            *(out, x, np.int32(width.bit_length() - 1), *flags),
            pack_indices(index_bits, *window_fields(window, image)),
            pack_walk(placements(window, out.shape, output, image), index_bits),
            *map(index_dtype(index_bits).type, (x.size, share) if staging else ()),
        ),
        shared_mem=shared_bytes,
    )


def bind_pool(
    pool: str, window: list[Slide], x: Tensor, out: Tensor, counts_padding: bool
) -> BoundKernel:
    index_bits = _index_bits(window, x, out)
    kernel = _kernel("pooling.cu", pool.lower(), x.dtype, index_bits, pool)
    if staging := _plan_staging(window, x, out):
        kernel = sibling(kernel, f"{kernel.name}_staged")
    flag = np.bool_(counts_padding)
    return _bind_teams(kernel, window, x, out, index_bits, flag, staging=staging)


def bind_pool_gradient(
    pool: str, window: list[Slide], x: Tensor, dout: Tensor, dx: Tensor, counts_padding: bool
) -> Step:
    """A maximum's takes two launches. The first notes which tap of each window wins."""
    index_bits = _index_bits(window, x, dout, dx)
    kernel = _kernel("pooling_gradient.cu", "gradient", x.dtype, index_bits)
    winners = Tensor(dout.shape, index_dtype(index_bits), device=x.device)
    source, target = Operand.broadcast(dout, 4), Operand.broadcast(dx, 4)
    images = [(*strides[:2], 0, 0) for strides in (source.strides, contiguous_strides(dout.shape))]
    elements = merge_dimensions(x.shape, [target.strides, *images, (0, 0, 1, 0), (0, 0, 0, 1)])
    gather = kernel.bind(
        grid_of(ceil_divide(x.size, _THREADS)),
        (_THREADS,),
        (
            *(dx, dout, winners if pool == "Maximum" else None, np.bool_(counts_padding)),
            pack_indices(index_bits, *window_fields(window, target)),
            *(
                pack_indices(index_bits, slide.results, slide.stride, stride)
                for slide, stride in zip(window, source.strides[2:], strict=True)
            ),
            pack_walk(elements, index_bits),
        ),
    )
    if pool != "Maximum":
        return gather
    find = _bind_teams(sibling(kernel, f"{kernel.name}_winners"), window, x, winners, index_bits)
    return in_turn(find, gather, scratch=[winners])
