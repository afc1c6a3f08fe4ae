"""The job that conv2d and its gradients all come to."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuops.catalog.contraction.windows import Slide
from gpuops.core.tensor import Tensor
from gpuops.core.views import View
from gpuops.core.walk import VECTOR_BYTES, Operand, choose_index_bits


def grouped(tensor: Tensor, axis: int, groups: int) -> View:
    """With that axis split in two: the groups, and the members of one."""
    shape, strides = list(tensor.shape), list(tensor.strides)
    members = shape[axis] // groups
    shape[axis : axis + 1] = groups, members
    strides.insert(axis, members * strides[axis])
    return View(tensor, tuple(shape), tuple(strides))


class Correlation(NamedTuple):
    """`out` alone says how many windows there are, and their padding may be negative."""

    x: Tensor  # (images, groups, channels, H, W)
    weight: Tensor  # (groups, filters, channels, height, width)
    bias: Tensor | None  # (groups, filters)
    out: Tensor  # (images, groups, filters, results down, results across)
    window: Sequence[Slide]

    @property
    def operands(self) -> list[Operand]:
        """The result, the image and the weights."""
        return [Operand.broadcast(tensor, 5) for tensor in (self.out, self.x, self.weight)]

    @property
    def bias_strides(self) -> Sequence[int]:
        return (0, 0) if self.bias is None else Operand.broadcast(self.bias, 2).strides

    @property
    def index_bits(self) -> int:
        """A kernel may count a vector of results past the last."""
        reach = max(
            s.extent + abs(s.padding) + (results + VECTOR_BYTES) * s.stride + s.span
            for s, results in zip(self.window, self.out.shape[3:], strict=True)
        )
        operands = self.operands + ([] if self.bias is None else [Operand.broadcast(self.bias, 2)])
        positions = choose_index_bits((reach,), [operands[0]._replace(strides=(1,))])
        return max(positions, *(choose_index_bits(op.tensor.shape, [op]) for op in operands))
