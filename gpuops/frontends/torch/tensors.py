"""Conversions between `gpuops.Tensor` and PyTorch's tensors, with no copy."""

import numpy as np
import torch

from gpuops.core.host_arrays import HostArray, describe_array
from gpuops.core.lending import Loan
from gpuops.core.storages import StorageRecord
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.emulator.native.buffers import GlobalBuffer
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import DType, is_float


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def to_torch(tensor: Tensor) -> torch.Tensor:
    """A launch on it, or on a view of it, has the tensor's bounds, label and unwritten bytes."""
    axes = list(zip(tensor.shape, tensor.strides, strict=True))
    if tensor.size and any(extent > 1 and stride < 0 for extent, stride in axes):
        raise UsageError(f"{tensor!r} has a negative stride, and PyTorch has none")
    memory, (start, stop) = tensor._memory, tensor._span
    with torch._C.DisableTorchFunction():
        if not tensor.device.is_cpu:
            view = memory.view(start, (stop - start,), np.dtype(np.uint8), (1,))  # type: ignore[attr-defined]
            data = torch.from_dlpack(view)
        else:
            assert isinstance(memory, GlobalBuffer)
            data = torch.asarray(memory.bytes[start:stop])
            record = StorageRecord(data.untyped_storage(), memory, start)
            record.keep_unwritten(is_float(tensor.dtype))
        dtype = torch_dtype(tensor.dtype)
        if not tensor.size:
            return data.new_empty(tensor.shape, dtype=dtype)
        strides = [abs(stride) // tensor.itemsize for stride in tensor.strides]
        # `data` makes it a tensor of its own, and not a view that autograd would follow.
        return data.view(dtype).as_strided(tensor.shape, strides).data


def from_torch(tensor: torch.Tensor, device: Device | str = "cpu") -> Tensor:
    """A tensor in host memory goes to `device`, which must be a CPU device."""
    array = describe_array(tensor, "the tensor")
    if not isinstance(array, HostArray):
        return array
    if not (device := get_device(device)).is_cpu:
        raise UsageError(f"the tensor is in host memory, which {device.name} cannot share")
    array.note_host_writes()
    return Loan({0: array}, device).tensors[0]
