"""An array in a device's memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.spec import Shape, TensorSpec, as_shape
from gpuops.core.strides import contiguous_strides, span
from gpuops.devices.discovery import (
    EmulatedCupyArray,
    cupy_array_type,
    get_device,
    is_cupy_array,
    view_of_cupy_array,
)
from gpuops.devices.protocol import Buffer, Bytes, Device
from gpuops.errors import DeviceError, ShapeError, StateError, UsageError
from gpuops.numerics.dtypes import Array, DType, as_dtype, convert


class Tensor:
    """It has no memory, and can be resized, until `allocate`. Strides are in bytes."""

    def __init__(
        self, shape: Iterable[int] | int, dtype: object, *, device: str | Device | None = None
    ) -> None:
        self._dtype = as_dtype(dtype)
        self._buffer: Buffer | None = None
        self._offset = 0
        self.resize(shape)
        self._device = get_device(device)

    @classmethod
    def from_cupy(cls, array: Any) -> Tensor:
        """A tensor that shares the array's memory, whatever its strides."""
        if isinstance(array, EmulatedCupyArray):
            as_dtype(array.dtype)  # type: ignore[attr-defined]
            return array._as_tensor()  # type: ignore[no-any-return]
        if not is_cupy_array(array):
            raise UsageError(f"from_cupy takes a cupy.ndarray, not {type(array).__name__}")
        view = view_of_cupy_array(array)
        tensor = Tensor(view.shape, view.dtype, device=view.device)
        tensor._place(view.buffer, 0, view.strides)
        return tensor

    def to_cupy(self) -> Any:
        """A `cupy.ndarray` that shares this tensor's memory."""
        view = getattr(self._memory, "view", None)
        if view is None and issubclass(cupy_array_type() or object, EmulatedCupyArray):
            return cupy_array_type()._of_tensor(self)
        if view is None:
            raise DeviceError(f"{self!r} is not on a GPU, so CuPy cannot share it; use get()")
        return view(self._offset, self.shape, self.dtype, self.strides)

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.dtype.name!r}, device={self.device.name!r})"

    def __len__(self) -> int:
        """As a launcher that was written for CuPy arrays may ask."""
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def strides(self) -> Shape:
        return self._strides

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> Device:
        return self._device

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self._shape, self._dtype)

    @property
    def is_resizable(self) -> bool:
        return self._buffer is None

    @property
    def is_contiguous(self) -> bool:
        dense = contiguous_strides(self._shape, self._dtype.itemsize)
        axes = zip(self._shape, self._strides, dense, strict=True)
        return not self.size or all(extent == 1 or own == wanted for extent, own, wanted in axes)

    @property
    def address(self) -> int:
        """Of the element at index zero, on the device."""
        return self._memory.address + self._offset

    def resize(self, shape: Iterable[int] | int) -> None:
        if not self.is_resizable:
            raise StateError(f"{self!r} is allocated, so it cannot be resized")
        self._shape = as_shape(shape)
        self._strides = contiguous_strides(self._shape, self._dtype.itemsize)

    def allocate(self) -> Self:
        """Gives the tensor memory, with no particular contents, unless it has some already."""
        if self._buffer is None:
            self._buffer = self._device.allocate(self.size * self._dtype.itemsize)
        return self

    def set(self, values: ArrayLike) -> None:
        """Takes a scalar or an array of the tensor's shape. Only floats are rounded."""
        memory, host = self._memory, convert(values, self._dtype)
        if host.ndim and host.shape != self._shape:
            raise ShapeError(f"cannot set {self!r} from values of shape {host.shape}")
        if not self.size:
            return
        start, stop = self._span
        if self.is_contiguous:
            data = np.ascontiguousarray(np.broadcast_to(host, self._shape)).reshape(-1).view("u1")
        else:
            data = memory.read(start, stop)  # what lies between the elements must survive
            self._view(data, start)[...] = host
        memory.write(start, data)

    def get(self) -> Array:
        """A contiguous copy on the host."""
        memory, (start, stop) = self._memory, self._span
        if not self.size:
            return np.empty(self._shape, self._dtype)
        return np.asarray(self._view(memory.read(start, stop), start), order="C")

    def note_written(self) -> None:
        """Called when a plan takes the tensor as an output, for subclasses that watch over it."""

    @property
    def _memory(self) -> Buffer:
        if self._buffer is None:
            raise StateError(f"{self!r} has no memory yet; call allocate() first")
        return self._buffer

    @property
    def _span(self) -> tuple[int, int]:
        start, stop = span(self._shape, self._strides, self._dtype.itemsize)
        return self._offset + start, self._offset + stop

    def _view(self, data: Bytes, start: int) -> Array:
        """The tensor's elements within a host copy of its buffer from `start` on."""
        return np.ndarray(self._shape, self._dtype, data, self._offset - start, self._strides)

    def _place(self, buffer: Buffer, offset: int, strides: Shape) -> None:
        used = [stride for extent, stride in zip(self._shape, strides, strict=True) if extent > 1]
        if any(step % self._dtype.itemsize for step in (buffer.address + offset, *used)):
            raise ShapeError(
                f"a {self._dtype} array at {buffer.address + offset:#x} with strides {strides} "
                "is not aligned to its elements, so no kernel can load them"
            )
        self._buffer, self._offset, self._strides = buffer, offset, strides


def common_device(tensors: Iterable[Tensor], choice: str | Device | None = None) -> Device:
    devices = {tensor.device for tensor in tensors}
    if choice is not None or not devices:
        devices.add(get_device(choice))
    if len(devices) > 1:
        names = " and ".join(sorted(device.name for device in devices))
        raise DeviceError(f"everything must be on one device, not on {names}")
    return devices.pop()
