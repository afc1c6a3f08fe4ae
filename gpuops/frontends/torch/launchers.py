"""What a launcher that takes PyTorch's tensors needs in a guarded run."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from gpuops.core.storages import UNWRITTEN_PATTERN, StorageRecord
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.emulator.native.buffers import SPARSE_BYTES, GlobalBuffer
from gpuops.emulator.options import OutOfBudget, current_options
from gpuops.errors import DeviceError
from gpuops.frontends.torch.interception import Interception
from gpuops.frontends.torch.tensors import from_torch, to_torch
from gpuops.harness.large import LargeTensor
from gpuops.harness.run import Output
from gpuops.harness.scratch import MAX_SAMPLED
from gpuops.numerics.dtypes import as_dtype, bits

_MAX_DENSE = 1 << 22  # elements
_BLANKS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_BLANKS |= {"zeros", "zeros_like", "new_zeros"}


def torch_on(device: Device, is_sampled: bool) -> AbstractContextManager[object]:
    if device.is_cpu:
        return Interception(_sparing_memory) if is_sampled else nullcontext()
    if not torch.cuda.is_available():
        raise DeviceError(
            f"PyTorch {torch.__version__} cannot use {device.name}. Install a CUDA build of it, "
            "or choose the device cpu"
        )
    return torch.cuda.device(int(device.name.partition(":")[2]))  # type: ignore[no-any-return]


def as_torch(tensor: Tensor) -> torch.Tensor:
    memory = tensor._memory
    is_sampled = isinstance(tensor, LargeTensor) and current_options().sample
    if is_sampled and isinstance(memory, GlobalBuffer):
        memory.note_written(0, memory.bytes.size)  # to keep track would take a copy of it
    return to_torch(tensor)


def read_back(result: torch.Tensor) -> Output:
    """It started as the pattern that `torch.empty` leaves on the CPU device."""
    tensor = from_torch(result.detach().resolve_neg())
    values, size = tensor.get(), as_dtype(tensor.dtype).itemsize
    axes = zip(np.indices(tensor.shape, sparse=True), tensor.strides, strict=True)
    offsets = sum((index * stride for index, stride in axes), size * result.storage_offset())
    words = UNWRITTEN_PATTERN.view(values.dtype)
    start = np.broadcast_to(words[offsets // size % words.size], values.shape)
    return Output(values, start, bits(start))


def _sparing_memory(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A sampled launch has huge tensors, of which it must leave most untouched."""
    name, largest = operator.overloadpacket.__name__, max(map(_elements, arguments), default=0)
    if name in _BLANKS and largest > _MAX_DENSE:
        model = operator(*arguments, **keywords | {"device": torch.device("meta")})
        if model.numel() > _MAX_DENSE:
            return _lazy_zeros(model)
    elif largest > MAX_SAMPLED and not (operator.is_view or name == "_unsafe_view"):
        raise OutOfBudget(f"PyTorch's {name} would touch {largest:,} elements")
    return operator(*arguments, **keywords)


def _elements(argument: object) -> int:
    """Of a tensor, of a shape, or of the largest tensor in a list."""
    if isinstance(argument, torch.Tensor):
        return int(argument.numel())
    if not isinstance(argument, list | tuple):
        return 0
    is_shape = all(isinstance(item, int) for item in argument)
    return math.prod(argument) if is_shape else max(map(_elements, argument))


def _lazy_zeros(model: torch.Tensor) -> torch.Tensor:
    """Nothing fills a buffer of this size, or keeps track of what is written."""
    buffer = GlobalBuffer(max(model.untyped_storage().nbytes(), SPARSE_BYTES))
    storage = torch.asarray(buffer.bytes).untyped_storage()
    StorageRecord(storage, buffer)
    return torch.empty(0, dtype=model.dtype).set_(storage, 0, model.shape, model.stride())
