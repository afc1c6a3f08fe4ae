"""Describes the memory of NumPy arrays and PyTorch tensors, without importing PyTorch."""

import sys
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuops.core.spec import Shape
from gpuops.core.storages import StorageRecord, record_of
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Buffer, Device
from gpuops.errors import DTypeError, UsageError
from gpuops.numerics.dtypes import TENSOR_DTYPES, DType

_DTYPES = {dtype.name: dtype for dtype in TENSOR_DTYPES}  # PyTorch has the same names


class HostArray(NamedTuple):
    owner: Any  # it keeps the memory alive
    address: int  # on the host, of the element at index zero
    shape: Shape
    strides: Shape
    dtype: DType
    is_writable: bool = True
    record: StorageRecord | None = None  # of a PyTorch tensor
    tensor: Any = None

    @property
    def span(self) -> tuple[int, int]:
        start, stop = span(self.shape, self.strides, self.dtype.itemsize)
        return self.address + start, self.address + stop

    @property
    def allocation(self) -> tuple[int, int]:
        """The memory that it brings, which for NumPy is just its span."""
        record = self.record
        return (record.host, record.host + record.size) if record else self.span

    @property
    def allocated_at(self) -> int:
        """The host address where the memory that it is a view of begins."""
        if self.record:
            return int(self.record.host)
        root = self.owner
        while isinstance(getattr(root, "base", None), np.ndarray):
            root = root.base
        return int(root.ctypes.data) if isinstance(root, np.ndarray) else self.address

    def note_host_writes(self) -> None:
        if (record := self.record) and not record.buffer.is_all_written:
            start, stop = (end - record.host for end in self.span)
            version = None if self.tensor.is_inference() else self.tensor._version
            record.note_host_writes(start, stop, version is None or version != record.version)
            record.version = version


class ForeignTensor(Tensor):
    """Another library's array as an argument. It may have any dtype and any alignment."""

    def __init__(
        self, array: HostArray, device: Device, buffer: Buffer, offset: int, window: Any = None
    ) -> None:
        self._shape, self._strides, self._dtype = array.shape, array.strides, array.dtype
        self._device, self._buffer, self._offset = device, buffer, offset
        self._owner, self._window = array.owner, window or buffer

    @property
    def address(self) -> int:
        return int(self._window.address) + self._offset


def is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@cache
def dtype_from_torch(dtype: Any) -> DType:
    """Raw bytes, for one that gpuops does not have."""
    return _DTYPES.get(str(dtype).removeprefix("torch."), np.dtype(f"V{dtype.itemsize}"))


def describe_array(value: Any, what: str) -> HostArray | Tensor:
    """A tensor on a GPU needs no lending, and comes back as a `Tensor`."""
    if not isinstance(value, np.ndarray):
        with sys.modules["torch"]._C.DisableTorchFunction():
            return _describe_torch(value, what)
    dtype = value.dtype
    if dtype.kind not in "biufcV" or dtype.hasobject:
        raise DTypeError(f"{what} is an array of {dtype}, which a kernel cannot read")
    address, is_read_only = value.__array_interface__["data"]
    return HostArray(value, address, value.shape, value.strides, dtype, not is_read_only)


def _describe_torch(tensor: Any, what: str) -> HostArray | Tensor:
    torch = sys.modules["torch"]
    native = torch._C.TensorBase  # whose answers emulation leaves alone
    device = native.device.__get__(tensor)
    if tensor.layout != torch.strided or tensor.is_nested or device.type not in ("cpu", "cuda"):
        raise UsageError(f"{what} must be a dense tensor on the CPU or a GPU")
    dtype, storage = dtype_from_torch(tensor.dtype), tensor.untyped_storage()
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    offset = tensor.storage_offset() * dtype.itemsize if tensor.numel() else 0
    base, size = storage.data_ptr(), storage.nbytes()
    array = HostArray(storage, base + offset, tuple(tensor.shape), strides, dtype)
    if array.span[1] > base + size:
        raise UsageError(f"{what} reaches past the {size:,} bytes of its storage")
    if device.type == "cpu":
        return array._replace(record=record_of(storage), tensor=tensor)
    gpu: Any = get_device(f"cuda:{device.index}")
    return ForeignTensor(array, gpu, gpu.borrow(base, size, storage), offset)
