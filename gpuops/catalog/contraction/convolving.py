"""Launches conv2d and its gradients, each as one or more correlations."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuops.catalog.contraction.correlation import Correlation, grouped
from gpuops.catalog.contraction.depthwise import (
    bind_depthwise,
    bind_depthwise_gradient,
    is_depthwise,
)
from gpuops.catalog.contraction.implicit_gemm import (
    bind_implicit_gemm,
    channels_last,
    split_of,
    tile_of,
)
from gpuops.catalog.contraction.packing import Packer
from gpuops.catalog.contraction.windows import Slide, slides
from gpuops.core.kernel import Step
from gpuops.core.tensor import Tensor
from gpuops.core.views import View, permuted
from gpuops.engines.elementwise import bind_zeros
from gpuops.engines.summation import sum_into


def _job(
    x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, groups: int, **steps: Any
) -> Correlation:
    return Correlation(
        grouped(x, 1, groups),
        grouped(weight, 0, groups),
        None if bias is None else grouped(bias, 0, groups),
        grouped(out, 1, groups),
        slides(x.shape, weight.shape[2:], **steps),
    )


def _is_depthwise(job: Correlation) -> bool:
    groups, _, channels = job.weight.shape[:3]
    return is_depthwise(groups, channels, job.window[1], job.x.dtype)


def bind_conv2d(*tensors: Any, tf32: bool, **attrs: Any) -> Step:
    job = _job(*tensors, **attrs)
    return bind_depthwise(job) if _is_depthwise(job) else bind_implicit_gemm(job, tf32)


def path_of_conv2d(*tensors: Any, tf32: bool, **attrs: Any) -> str:
    if _is_depthwise(job := _job(*tensors, **attrs)):
        return "depthwise"
    return "sliced" if split_of(job).slices > 1 else tile_of(job, tf32).name


class _Phase(NamedTuple):
    """Along one axis: positions of the image, a stride apart, and the taps that ever meet them."""

    positions: range
    taps: range  # the last first
    slide: Slide  # over dout, with a result for each position


def _phases(slide: Slide) -> Iterator[_Phase]:
    common = math.gcd(slide.stride, slide.dilation)
    period = slide.stride // common
    for first in range(min(period, slide.size)):
        taps = range(first, slide.size, period)[::-1]
        padding, start = divmod(taps[0] * slide.dilation - slide.padding, slide.stride)
        steps = {"stride": 1, "padding": padding, "dilation": slide.dilation // common}
        if positions := range(start, slide.extent, slide.stride):
            over_dout = Slide(slide.name, slide.results, len(taps), **steps, ceil_mode=False)
            yield _Phase(positions, taps, over_dout)


def _picked(tensor: Tensor, down: range, across: range) -> View:
    """Along the last two axes."""
    *outer, y, x = tensor.strides
    shape = (*tensor.shape[:-2], len(down), len(across))
    return View(
        tensor, shape, (*outer, y * down.step, x * across.step), y * down[0] + x * across[0]
    )


def image_gradient(
    x: Tensor, weight: Tensor, _: object, dout: Tensor, dx: Tensor, *, tf32: bool, **attrs: Any
) -> None:
    """dout correlated with the flipped filters. Phases spare the zeros that a stride would add."""
    job, packer = _job(dx, weight, None, dout, **attrs), Packer()
    filters, by_axis = permuted(job.weight, (0, 2, 1, 3, 4)), map(_phases, job.window)
    parts = [
        Correlation(
            job.out,
            _picked(filters, down.taps, across.taps),
            None,
            _picked(job.x, down.positions, across.positions),
            (down.slide, across.slide),
        )
        for down, across in itertools.product(*by_axis)
    ]
    steps: list[Step] = [bind_zeros(dx)] if sum(part.out.size for part in parts) < dx.size else []
    if all(map(_is_depthwise, parts)):
        steps += map(bind_depthwise, parts)
    else:
        packed = channels_last(job.out, packer)  # once for all phases
        steps += (bind_implicit_gemm(part._replace(x=packed)) for part in parts)
    packer.then(*steps)()


def weight_gradient(
    x: Tensor, weight: Tensor, _: object, dout: Tensor, dweight: Tensor, *, tf32: bool, **attrs: Any
) -> None:
    """x correlated with dout, where images and channels swap parts, as do stride and dilation."""
    job = _job(x, dweight, None, dout, **attrs)
    if _is_depthwise(job):
        bind_depthwise_gradient(job)()
        return
    swapped = Correlation(
        permuted(job.x, (2, 1, 0, 3, 4)),
        permuted(job.out, (1, 2, 0, 3, 4)),
        None,
        permuted(job.weight, (2, 0, 1, 3, 4)),
        [s._replace(size=s.results, stride=s.dilation, dilation=s.stride) for s in job.window],
    )
    bind_implicit_gemm(swapped)()


def bias_gradient(
    x: Tensor, weight: Tensor, bias: Tensor, dout: Tensor, dbias: Tensor, **_: Any
) -> None:
    sum_into(View(dbias, (*dbias.shape, 1, 1), (*dbias.strides, 0, 0)), dout)
