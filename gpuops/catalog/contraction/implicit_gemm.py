"""A correlation as a GEMM on either core. The device's half is in convolution.cuh."""

import math

from gpuops.catalog.common import has_vectors
from gpuops.catalog.contraction.correlation import Correlation
from gpuops.catalog.contraction.gemm import SplitK, split_k
from gpuops.catalog.contraction.mma_tiles import mma_inputs
from gpuops.catalog.contraction.packing import Packer, in_whole_vectors
from gpuops.catalog.contraction.tiles import (
    FactorLayout,
    Tile,
    choose_tile,
    result_fields,
    tile_axes,
)
from gpuops.catalog.contraction.windows import placements, window_fields
from gpuops.core.geometry import grid_of
from gpuops.core.kernel import Step, in_turn
from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.views import View, permuted
from gpuops.core.walk import Dimension, Operand, count_of, merged, pack_indices, pack_walk
from gpuops.engines.summation import bind_sum_of_rows
from gpuops.numerics.dtypes import DType, compute_dtype


def padded_depth(weight: Shape, dtype: DType) -> int:
    """K, for filters whose shape ends in (channels, height, width)."""
    channels, height, width = weight[-3:]
    return in_whole_vectors(channels, dtype) * height * width


def split_of(job: Correlation) -> SplitK:
    return split_k(job.out.size, padded_depth(job.weight.shape, job.x.dtype))


def tile_of(job: Correlation, tf32: bool) -> Tile:
    images, groups, filters, *area = job.out.shape
    products = groups * split_of(job).slices
    return choose_tile(job.x, tf32, filters, images * math.prod(area), products)


def channels_last(
    tensor: Tensor, packer: Packer, *, tf32: bool = False, is_weight: bool = False
) -> Tensor:
    """The image or the weights with dense channels in whole vectors: a copy, if need be."""
    if not tensor.size:
        return tensor
    turned = permuted(tensor, (0, 1, 3, 4, 2))
    *outer, stride = (operand := Operand.broadcast(turned, 5)).strides
    is_fit = has_vectors(operand, stride, [*outer, turned.shape[-1]]) and not tf32
    if is_weight:  # each filter is one row of a matrix
        is_fit &= View(turned, turned.shape[2:], turned.strides[2:]).is_contiguous
    if is_fit:
        return tensor
    return permuted(packer.packed(turned, tf32=tf32, fills=True), (0, 1, 4, 2, 3))


def bind_implicit_gemm(job: Correlation, tf32: bool = False) -> Step:
    packer, out, split = Packer(), job.out, split_of(job)
    rounds = mma_inputs(out.dtype, out.device.capability, tf32) == "tf32"
    job = job._replace(
        x=channels_last(job.x, packer, tf32=rounds),
        weight=channels_last(job.weight, packer, tf32=rounds, is_weight=True),
    )
    if split.slices == 1:
        return packer.then(_launch(job, tf32))
    partials = Tensor((split.slices, out.size), compute_dtype(out.dtype), device=out.device)
    first = View(partials, out.shape, contiguous_strides(out.shape, partials.itemsize))
    launch = packer.then(_launch(job._replace(out=first), tf32))
    total = bind_sum_of_rows(partials, Operand.broadcast(out, 5), out.shape)
    return in_turn(launch, total, scratch=[partials])


def _launch(job: Correlation, tf32: bool) -> Step:
    (output, image, weights), index_bits = job.operands, job.index_bits
    (groups, filters, channels, *size), split = job.weight.shape, split_of(job)
    of_one_group = [op._replace(strides=(op.strides[0], *op.strides[2:])) for op in (output, image)]
    pixels = placements(job.window, (job.out.shape[0], 1, *job.out.shape[3:]), *of_one_group)
    results = merged([Dimension(axis.extent, axis.strides[:1]) for axis in pixels])
    run, *outer = results = results or [Dimension(1, (0,))]
    # A vector of pixels must not pass from one run of them into the next.
    run_starts = [step for axis in outer for step in (run.extent, *axis.strides)]

    (_, group_stride, row_stride, *_), bias_strides = output.strides, job.bias_strides
    tile, filter_stride = tile_of(job, tf32), weights.strides[1]
    tiles = tile_axes(
        tile,
        Dimension(filters, (row_stride, filter_stride, 0, bias_strides[1])),
        Dimension(count_of(pixels), (0, 0, 0, 0)),
        [Dimension(groups, (group_stride, weights.strides[0], image.strides[1], bias_strides[0]))],
    )
    taps = [Dimension(extent, (0,)) for extent in (max(channels, 1), *size[::-1])]
    strides = row_stride, run.strides[0], job.out.size * (split.slices > 1)
    convolution = pack_indices(
        index_bits,
        *(filters, channels * math.prod(size), split.depth, bias_strides[1]),
        *result_fields(output, *strides, [group_stride, *run_starts]),
        *FactorLayout(filter_stride, 1, is_denser_down=True, has_vectors=True),
        *window_fields(job.window, of_one_group[1]),
    )
    walks = [pack_walk(walk, index_bits) for walk in (tiles, taps, pixels, results)]
    dtypes = output.dtype, weights.dtype, image.dtype
    return tile.kernel("convolution", dtypes, index_bits, (True, True)).bind(
        grid_of(count_of(tiles), split.slices),
        (tile.threads,),
        (job.out, job.x, job.weight, job.bias, convolution, *walks),
        shared_mem=tile.shared_bytes,
    )
