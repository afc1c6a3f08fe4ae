"""Plans a sum of products of two tensors as a batched GEMM.

Strides alone give each axis its part. So `matmul`, its transposes and its gradients are one job.
"""

from gpuops.catalog.contraction.gemm import ONE_ELEMENT, Gemm
from gpuops.catalog.contraction.tiles import LEFT, OUT, RIGHT, spacing
from gpuops.core.kernel import Step, in_turn
from gpuops.core.spec import Shape
from gpuops.core.strides import broadcast_strides, contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand, merged
from gpuops.engines.summation import bind_sum_of_rows
from gpuops.numerics.dtypes import compute_dtype

_FULL_EXTENT = 32  # an axis that fills a small tile


def _take(axes: list[Dimension], *, absent_from: int) -> Dimension:
    """Removes the one of them that best suits a tile, among those that an operand lacks."""

    def merit(axis: Dimension) -> tuple[int, float]:
        return min(axis.extent, _FULL_EXTENT), -min(map(spacing, axis.strides))

    candidates = [axis for axis in axes if not axis.strides[absent_from]]
    if not candidates:
        return ONE_ELEMENT
    return axes.pop(axes.index(max(candidates, key=merit)))


def _arranged(shape: Shape, *operands: Operand) -> Gemm:
    strides = zip(*(operand.strides for operand in operands), strict=True)
    axes = list(map(Dimension, shape, strides))
    batch = merged([axis for axis in axes if axis.strides[OUT]])
    columns = _take(batch, absent_from=LEFT)
    rows = _take(batch, absent_from=RIGHT)
    summed = [axis for axis in axes if not axis.strides[OUT]]
    summed.sort(key=lambda axis: sum(map(abs, axis.strides)))  # whichever factor comes first
    segments = [Dimension(0, (0, 0, 0))] if 0 in shape else merged(summed)
    depth = _take(segments, absent_from=OUT)
    return Gemm(operands, rows, columns, depth, batch, segments)


class Product:
    """The operands' strides run along `shape`. The axes that `out` lacks are summed.

    Axes merge where they can. So a batch of matrices times one matrix is a single tall GEMM.
    """

    def __init__(
        self, shape: Shape, out: Operand, left: Operand, right: Operand, *, tf32: bool = False
    ) -> None:
        gemm = _arranged(shape, out, left, right)
        # The kernel's stores coalesce along a row. Swapping the factors transposes the result.
        if spacing(gemm.rows.strides[OUT]) < spacing(gemm.columns.strides[OUT]):
            gemm = _arranged(shape, out, right, left)
        self._shape, self.gemm = shape, gemm._replace(tf32=tf32)

    def bind(self) -> Step:
        gemm = self.gemm
        if gemm.split.slices == 1:
            return gemm.bind("product")
        out, left, right = gemm.operands
        kept = tuple(n if stride else 1 for n, stride in zip(self._shape, out.strides, strict=True))
        dtype = compute_dtype(out.dtype)
        partials = Tensor((gemm.split.slices, gemm.results), dtype, device=out.tensor.device)
        dense = broadcast_strides(kept, contiguous_strides(kept), len(kept))
        sliced = Product(self._shape, Operand(partials, dense, dtype), left, right, tf32=gemm.tf32)
        first = sliced.gemm.bind("product")
        return in_turn(first, bind_sum_of_rows(partials, out, kept), scratch=[partials])
