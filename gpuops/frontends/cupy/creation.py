"""The functions that make CuPy arrays, and those that bring them to the host."""

from typing import Any

import numpy as np

from gpuops.frontends.cupy.arrays import (
    allocate_like,
    as_device_array,
    call,
    checked_dtype,
    ndarray,
    on_host,
    require_on_device,
)
from gpuops.numerics.dtypes import Array


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return ndarray(shape, dtype, order=order)


def zeros(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return zeros_like(_hollow(shape), dtype, order)


def ones(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return full(shape, 1, np.dtype(dtype), order)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> ndarray:
    own = np.asarray(on_host(fill_value)).dtype if dtype is None else dtype
    return full_like(_hollow(shape), fill_value, own, order)


def empty_like(prototype: Any, *manner: Any, **keywords: Any) -> ndarray:
    array = _like(prototype, *manner, **keywords)
    array._poison()
    return array


def zeros_like(a: Any, *manner: Any, **keywords: Any) -> ndarray:
    array = _like(a, *manner, **keywords)
    array._note_written()
    return array


def ones_like(a: Any, *manner: Any, **keywords: Any) -> ndarray:
    return full_like(a, 1, *manner, **keywords)


def full_like(a: Any, fill_value: Any, *manner: Any, **keywords: Any) -> ndarray:
    array = _like(a, *manner, **keywords)
    call(np.copyto, (array, np.asarray(on_host(fill_value)), "unsafe"), {})
    return array


def _hollow(shape: Any) -> Array:
    """An array of that shape, with no memory."""
    return np.broadcast_to(0.0, np.broadcast_shapes(on_host(shape)))


def _like(
    model: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> ndarray:
    host = on_host(model)
    if not isinstance(host, np.ndarray | np.generic):
        raise TypeError(f"an array is made like another, and not like a {type(model).__name__}")
    dtype, order = checked_dtype(host.dtype if dtype is None else dtype), (order or "K").upper()
    host = np.asarray(host) if shape is None else _hollow(shape)
    if order == "F" or (order == "A" and host.flags.fnc):
        strides = [2**axis for axis in range(host.ndim)]  # which only give the order
        host = np.lib.stride_tricks.as_strided(host, strides=strides)
    return allocate_like(host, dtype, keeps_order=order != "C")


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    shared = as_device_array(obj)
    if shared is not None and not copy and ndmin <= shared.ndim:
        is_ordered = order not in ("C", "F") or shared.flags[order]
        if is_ordered and (dtype is None or shared.dtype == dtype):
            return shared
    options = {"dtype": dtype, "copy": copy or None, "order": order, "ndmin": ndmin}
    return call(np.array, (obj if shared is None else shared,), options)  # type: ignore[no-any-return]


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, blocking: bool = False
) -> ndarray:
    return array(a, dtype, copy, order or "K")


def ascontiguousarray(a: Any, dtype: Any = None) -> ndarray:
    require_on_device("ascontiguousarray", a)
    return array(a, dtype, None, "C", ndmin=1)


def from_dlpack(array: Any, *, device: object = None, copy: bool | None = None) -> ndarray:
    if as_device_array(array) is None:
        raise BufferError(f"from_dlpack takes a device's array, not a {type(array).__name__}")
    return asarray(array, copy=copy)


def asnumpy(
    a: Any, stream: object = None, order: Any = "C", out: Any = None, *, blocking: bool = True
) -> Array:
    shared = as_device_array(a)
    return np.asarray(a, order=order) if shared is None else shared.get(stream, order, out)
