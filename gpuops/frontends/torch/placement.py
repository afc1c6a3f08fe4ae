"""Tensors that say `cuda`, and live in host memory.

A storage that the program means to be on the host is marked so. Every other is on the GPU, so
that one made out of sight, such as a gradient or an input of `check`, can go to a kernel.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from gpuops.core.storages import record_of

GPU = torch.device("cuda", 0)
_HOST = torch.device("cpu")
_MARK = "_gpuops_is_on_host"

_MAY_HOLD_TENSORS: Any = (torch.Tensor, tuple, list)
_Keywords = dict[str, Any]
_EMPTIES = {
    *(torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted),
    *(torch.Tensor.new_empty, torch.Tensor.new_empty_strided),
}
_CONVERSIONS = {torch.as_tensor, torch.asarray}  # which share memory, within one device
_CONSTRUCTORS = default_device._device_constructors()


class CudaInHostMemory(TorchFunctionMode):  # type: ignore[misc]
    """PyTorch leaves it out while it handles a call, and so sees only the truth itself."""

    def __init__(self, on_operator: Callable[[Any], None]) -> None:
        super().__init__()
        self.is_active = True  # a thread may outlive the session
        self._on_operator = on_operator

    def __torch_function__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: _Keywords | None = None
    ) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if not self.is_active:
            return func(*args, **kwargs)
        if handler := _HANDLERS.get(func):
            return handler(*args, **kwargs)
        if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            self._on_operator(func)
        device = kwargs.get("device")
        if device is None and func in _CONSTRUCTORS:
            device = default_device.CURRENT_DEVICE
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        if to_gpu := is_gpu(device):
            kwargs = kwargs | {"device": _HOST}
        result = func(*args, **kwargs)
        if func in _CONVERSIONS and args and isinstance(args[0], torch.Tensor):
            return result if device is None else _moved(result, args[0], to_gpu)
        if not isinstance(result, _MAY_HOLD_TENSORS) or (args and result is args[0]):
            return result
        if func in _EMPTIES and (storage := _storage(result)) is not None:
            record_of(storage).make_unwritten(result.is_floating_point() or result.is_complex())
        if to_gpu:
            return result.clone() if func in _CONVERSIONS else result
        if device is not None or are_on_host([*args, *kwargs.values()]):
            for tensor in _tensors([result]):
                mark_as_host(tensor)
        return result


def is_gpu(device: object) -> bool:
    if device is None:
        return False
    named = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if named.type == "cuda" and named.index:
        raise RuntimeError(f"CUDA error: invalid device ordinal; gpuops emulates no {named}")
    return bool(named.type == "cuda")


def mark_as_host(tensor: Any) -> Any:
    if (storage := _storage(tensor)) is not None:
        mark_storage_as_host(storage)
    return tensor


def mark_storage_as_host(storage: Any) -> None:
    setattr(storage, _MARK, True)


def are_on_host(values: Iterable[object]) -> bool:
    return all(hasattr(_storage(tensor), _MARK) for tensor in _tensors(values))


def _storage(tensor: Any) -> Any:
    """None unless it has one in host memory, as a sparse or a meta tensor has not."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.is_cpu and torch._C._has_storage(tensor) else None


def _tensors(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple | list) and value and not isinstance(value[0], int | float):
            yield from _tensors(value)


def _is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cpu and not hasattr(_storage(tensor), _MARK))


def _moved(result: Any, source: Any, to_gpu: bool) -> Any:
    """A move between devices is a copy, even where PyTorch has made none."""
    if source.is_cpu and _storage(result) is _storage(source) and _is_on_gpu(source) != to_gpu:
        result = result.clone()
    return result if to_gpu else mark_as_host(result)


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    rest, target = list(args), kwargs.get("device")
    if args and not isinstance(args[0], torch.dtype):
        target = args[0]
    if target is None or isinstance(target, torch.Tensor):
        to_gpu = _is_on_gpu(tensor if target is None else target)
    elif (to_gpu := is_gpu(target)) and "device" in kwargs:
        kwargs["device"] = _HOST
    elif to_gpu:
        rest[0] = _HOST
    return _moved(tensor.to(*rest, **kwargs), tensor, to_gpu)


def _cuda(tensor: Any, device: object = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    return _to(tensor, GPU if device is None else device, **kwargs)


def _type(tensor: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The older types name a device too, as `torch.cuda.FloatTensor` does."""
    if dtype is None:
        return tensor.type().replace(".", ".cuda.", _is_on_gpu(tensor))
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _moved(tensor.type(name.replace(".cuda", "")), tensor, ".cuda" in name)


def _data_ptr(tensor: Any) -> int:
    """An address that a kernel can follow, as from a table of pointers."""
    host: int = tensor.data_ptr()
    if not (host and _is_on_gpu(tensor)):
        return host
    record = record_of(_storage(tensor))
    return int(record.expose() + host - record.host)


def _device(*args: Any, **kwargs: Any) -> Any:
    is_index = len(args) == 1 and isinstance(args[0], int)
    return torch.device(*["cuda"] * is_index, *args, **kwargs)


def _parse_to(*args: Any, **kwargs: Any) -> Any:
    """As `Module.to` reads its arguments."""
    if args and isinstance(args[0], int):
        args = _device(args[0]), *args[1:]
    device, *rest = torch._C._nn._parse_to(*args, **kwargs)
    is_like_gpu = args and isinstance(args[0], torch.Tensor) and _is_on_gpu(args[0])
    return GPU if is_like_gpu else device, *rest


_HANDLERS: dict[object, Callable[..., Any]] = {
    torch.device: _device,
    torch._C._nn._parse_to: _parse_to,
    torch.Tensor.device.__get__: lambda tensor: GPU if _is_on_gpu(tensor) else tensor.device,
    torch.Tensor.is_cuda.__get__: lambda tensor: _is_on_gpu(tensor) or tensor.is_cuda,
    torch.Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not _is_on_gpu(tensor),
    torch.Tensor.get_device: lambda tensor: 0 if _is_on_gpu(tensor) else tensor.get_device(),
    torch.Tensor.data_ptr: _data_ptr,
    torch.Tensor.to: _to,
    torch.Tensor.type: _type,
    torch.Tensor.type_as: _to,
    torch.Tensor.cuda: _cuda,
    torch.Tensor.cpu: lambda tensor, **kwargs: _to(tensor, _HOST, **kwargs),
    torch.Tensor.pin_memory: lambda tensor, device=None: mark_as_host(tensor.clone()),
    torch.Tensor.record_stream: lambda tensor, stream: None,
}
