"""Sums that other operators need: of a gradient over broadcast axes, and of split-K partials."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.core.kernel import Step
from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand, choose_index_bits, merge_dimensions
from gpuops.engines.reduction import bind_reduction, bind_stages, summing
from gpuops.engines.stages import plan_stages
from gpuops.numerics.dtypes import compute_dtype


@contextmanager
def summed_into(target: Tensor, shape: Shape) -> Iterator[Tensor]:
    """A temporary of the broadcast `shape`, to be filled inside. 16-bit terms stay in float32."""
    if shape == target.shape:
        yield target
        return
    terms = Tensor(shape, compute_dtype(target.dtype), device=target.device).allocate()
    yield terms
    sum_into(target, terms)


def sum_into(target: Tensor, terms: Tensor) -> None:
    """Over the axes along which `target` would be broadcast to the shape of `terms`."""
    own = (1,) * (terms.ndim - target.ndim) + target.shape
    axes = [axis for axis, extent in enumerate(own) if extent == 1]
    output = Operand.broadcast(target, terms.ndim)
    bind_reduction(summing(terms.dtype, target.dtype), terms, axes, output)()


def bind_sum_of_rows(rows: Tensor, out: Operand, shape: Shape) -> Step:
    """Each row is a flat C array of `shape`. The layout of `out` has no say in the order."""
    count, width = rows.shape
    kept = merge_dimensions(shape, [contiguous_strides(shape), out.strides])
    stages = plan_stages("strided", kept, [Dimension(count, (width, 0))], rows.itemsize)
    index_bits = max(
        choose_index_bits(shape, [out]), choose_index_bits(rows.shape, [Operand.broadcast(rows, 2)])
    )
    return bind_stages(summing(rows.dtype, out.dtype), list(stages), rows, out.tensor, index_bits)
