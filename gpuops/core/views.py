"""Other ways to walk a tensor's memory, which a plan can take before that memory exists."""

from collections.abc import Sequence

from gpuops.core.shape_rules import with_extent
from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Buffer


class View(Tensor):
    """`strides` and `offset` are in bytes, and must stay within `base`."""

    def __init__(self, base: Tensor, shape: Shape, strides: Shape, offset: int = 0) -> None:
        self._base, self._dtype, self._device = base, base.dtype, base.device
        self._shape, self._strides, self._offset = shape, strides, base._offset + offset

    @property
    def is_resizable(self) -> bool:
        return self._base.is_resizable

    @property
    def _memory(self) -> Buffer:
        return self._base._memory


def planned_address(tensor: Tensor) -> int:
    """For questions of alignment. Memory that is yet to be allocated will be aligned like 0."""
    return tensor._offset if tensor.is_resizable else tensor.address


def permuted(tensor: Tensor, axes: Sequence[int]) -> View:
    shape = tuple(tensor.shape[axis] for axis in axes)
    return View(tensor, shape, tuple(tensor.strides[axis] for axis in axes))


def flipped(tensor: Tensor, axes: Sequence[int]) -> View:
    strides = tuple(-step if axis in axes else step for axis, step in enumerate(tensor.strides))
    offset = sum((tensor.shape[axis] - 1) * tensor.strides[axis] for axis in axes)
    return View(tensor, tensor.shape, strides, offset)


def narrowed(tensor: Tensor, axis: int, start: int, length: int) -> View:
    shape = with_extent(tensor.shape, axis, length)
    return View(tensor, shape, tensor.strides, start * tensor.strides[axis])


def reshaped(tensor: Tensor, shape: Shape) -> View | None:
    """None unless the elements lie evenly spaced, in order."""
    if tensor.ndim != 1 and not tensor.is_contiguous:
        return None
    spacing = tensor.strides[0] if tensor.ndim == 1 else tensor.itemsize
    return View(tensor, shape, contiguous_strides(shape, spacing))
