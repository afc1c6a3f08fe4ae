"""A correlation with one channel in each of several groups. depthwise.cu has the kernels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gpuops.catalog.common import has_vectors
from gpuops.catalog.contraction.correlation import Correlation
from gpuops.catalog.contraction.windows import Slide, window_fields
from gpuops.core.geometry import ceil_divide, grid_of
from gpuops.core.kernel import Kernel, Step, in_turn
from gpuops.core.tensor import Tensor
from gpuops.core.walk import VECTOR_BYTES, Dimension, count_of, index_dtype, pack_indices, pack_walk
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.stages import FULL_DEVICE
from gpuops.engines.summation import bind_sum_of_rows
from gpuops.numerics.dtypes import DType, compute_dtype

_THREADS = 128
_MAX_STRIP = 64  # elements, which a thread keeps in registers
_MIN_RUNS = 4  # for each thread of a block that ends in a reduction
_FIELDS = ("result", "image", "top", "start", "column", "weight", "bias")  # of `Runs`


def is_depthwise(groups: int, channels: int, across: Slide, dtype: DType) -> bool:
    strip = (_lanes(dtype) - 1) * across.stride + across.span
    return groups > 1 and channels == 1 and strip <= _MAX_STRIP


def bind_depthwise(job: Correlation) -> Step:
    (out, x, weight), (groups, filters) = job.operands, job.weight.shape[:2]
    across, down, images = _runs(job)
    by_group, by_filter = (
        {"result": out.strides[1 + i], "weight": weight.strides[i], "bias": job.bias_strides[i]}
        for i in range(2)
    )
    channels = _axis(filters, **by_filter), _axis(groups, image=x.strides[1], **by_group)
    runs = [across, down, *channels, images]
    return _kernel_for(job, is_forward=True).bind(
        grid_of(ceil_divide(count_of(runs), _THREADS)),
        (_THREADS,),
        (job.out, job.x, job.weight, job.bias, _fields(job), _walk(job, runs)),
    )


def bind_depthwise_gradient(job: Correlation) -> Step:
    """Fills the job's weights, from its image and from the result's gradient in place of that."""
    (dout, x, dweight), (groups, filters, _, height, _) = job.operands, job.weight.shape
    runs = _runs(job)
    rows = [
        _axis(height, weight=1),
        _axis(filters, result=dout.strides[2]),
        _axis(groups, result=dout.strides[1], image=x.strides[1]),
    ]
    to_fill = ceil_divide(FULL_DEVICE, _THREADS * count_of(rows))
    slices = min(ceil_divide(count_of(runs), _THREADS * _MIN_RUNS), 4 * to_fill)
    partials = Tensor((slices, job.weight.size), compute_dtype(x.dtype), device=job.x.device)
    launch = _kernel_for(job, is_forward=False).bind(
        grid_of(count_of(rows), slices),
        (_THREADS,),
        (partials, job.x, job.out, _fields(job), _walk(job, runs), _walk(job, rows)),
    )
    total = bind_sum_of_rows(partials, dweight, job.weight.shape)
    return in_turn(launch, total, scratch=[partials])


def _lanes(dtype: DType) -> int:
    return VECTOR_BYTES // dtype.itemsize


def _axis(extent: int, **strides: int) -> Dimension:
    return Dimension(extent, tuple(strides.get(field, 0) for field in _FIELDS))


def _walk(job: Correlation, axes: Sequence[Dimension]) -> np.generic:
    return pack_walk([axis for axis in axes if axis.extent > 1] or [_axis(1)], job.index_bits)


def _runs(job: Correlation) -> list[Dimension]:
    """Those of one filter: along a row of results, down them, and over the images."""
    (out, x, _), (images, _, _, height, width) = job.operands, job.out.shape
    (down, across), lanes = job.window, _lanes(x.dtype)
    return [
        _axis(ceil_divide(width, lanes), start=lanes * across.stride, column=lanes),
        _axis(height, result=out.strides[3], top=down.stride),
        _axis(images, result=out.strides[0], image=x.strides[0]),
    ]


def _fields(job: Correlation) -> np.generic:
    """The struct `Depthwise`."""
    out, x, weight = job.operands
    is_whole = (
        has_vectors(op, op.strides[4], [*op.strides[:4], op.tensor.shape[4]]) for op in (out, x)
    )
    return pack_indices(
        job.index_bits,
        *(job.out.shape[4], out.strides[4], *is_whole, *weight.strides[3:]),
        *window_fields(job.window, x._replace(strides=x.strides[1:])),
    )


def _kernel_for(job: Correlation, is_forward: bool) -> Kernel:
    across, dtype = job.window[1], job.x.dtype
    shift, dilation = -across.padding % _lanes(dtype), across.dilation if across.size > 1 else 1
    return _kernel(dtype, job.index_bits, is_forward, across.size, across.stride, dilation, shift)


@cache
def _kernel(
    dtype: DType,
    index_bits: int,
    is_forward: bool,
    taps: int,
    stride: int,
    dilation: int,
    shift: int,
) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"depthwise{'_gradient' * (not is_forward)}_{dtype}_{index_bits}",
        T=dtype,
        Real=compute_dtype(dtype),
        Index=index_dtype(index_bits),
        threads=_THREADS,
        is_forward=int(is_forward),
        taps=taps,
        stride=stride,
        dilation=dilation,
        shift=shift,
    )
