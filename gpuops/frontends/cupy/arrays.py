"""`cupy.ndarray`: a NumPy view of the CPU device's memory, which is no NumPy array itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpuops.core.host_arrays import ForeignTensor, HostArray, describe_array, is_torch_tensor
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import EmulatedCupyArray
from gpuops.emulator.native.buffers import SPARSE_BYTES, WRITTEN, GlobalBuffer
from gpuops.emulator.options import OutOfBudget, current_options
from gpuops.frontends.cupy import rules
from gpuops.frontends.cupy.memory import Allocation, MemoryPointer, alloc
from gpuops.frontends.cupy.refusals import lacking
from gpuops.frontends.cupy.runtime import CupyDevice, current_device
from gpuops.harness.scratch import MAX_SAMPLED
from gpuops.numerics.dtypes import BFLOAT16, Array, DType, bits, is_float8, poison_bits

# Those of CuPy's methods that NumPy's serve for.
_METHODS = """all any argmax argmin argpartition argsort choose clip compress conj conjugate copy
cumprod cumsum diagonal dot fill flatten max mean min nonzero partition prod put ravel repeat
reshape round searchsorted sort squeeze std sum swapaxes take trace transpose var view"""
_HOST_METHODS = "item tolist tobytes tofile __bool__ __int__ __float__ __complex__ __len__"
_TEXT_METHODS = "__repr__ __str__ __format__"


class ndarray(NDArrayOperatorsMixin, EmulatedCupyArray):  # type: ignore[misc, unused-ignore]
    __module__ = "cupy"
    __hash__ = None  # type: ignore[assignment]
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    device = CupyDevice()
    base: ndarray | None = None

    def __init__(
        self,
        shape: Any,
        dtype: Any = float,
        memptr: MemoryPointer | None = None,
        strides: Any = None,
        order: str | None = "C",
    ) -> None:
        dtype, shape = checked_dtype(dtype), np.broadcast_shapes(on_host(shape))
        pointer = memptr or alloc(math.prod(shape) * dtype.itemsize)
        self._memory, data = pointer.mem, pointer.mem.buffer.bytes
        layout: Any = order or "C"
        self._host: Array = np.ndarray(shape, dtype, data, pointer.offset, strides, layout)
        if memptr is None:
            self._poison()

    def __getattr__(self, name: str) -> Any:
        raise lacking("cupy.ndarray", name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._host.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._host = np.reshape(self._host, shape, copy=False)

    @property
    def dtype(self) -> DType:
        return self._host.dtype

    @property
    def data(self) -> MemoryPointer:
        return MemoryPointer(self._memory, self._offset)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._host.__array_interface__ | {"data": (self.data.ptr, False), "stream": None}

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a CuPy array is not converted to NumPy's implicitly: call its get()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **keywords: Any) -> Any:
        # NumPy hands over its scalars as arrays of rank 0.
        given = tuple(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in given)
        return call_ufunc(ufunc, method, given, keywords)

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> Any:
        return call_function(function, given, keywords)

    def __dlpack__(self, *, stream: object = None, **keywords: Any) -> Any:
        self._note_written()  # whoever gets it writes unseen
        return self._host.__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self._host.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return upload, (self.get(order="A"), True)

    def __iter__(self) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self._host)))

    def __getitem__(self, key: Any) -> ndarray:
        return _adopt(self._select(on_host(key)), [self], keeps_order=False)  # type: ignore[no-any-return]

    def __setitem__(self, key: Any, value: Any) -> None:
        key = on_host(key)
        target = self._select(key)
        _require_affordable("an assignment", target)
        if is_view := self._holds(target):
            require_operands("an assignment", value[()] if _is_host_scalar(value) else value)
        with np.errstate(all="ignore"):
            self._host[key] = on_host(value)
        if is_view:
            self._view(target)._note_written()
        else:
            self._note_written(key)

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: None = None,
        subok: None = None,
        copy: bool = True,
    ) -> ndarray:
        if not copy and order == "K" and self.dtype == dtype:
            return self
        return call(np.ndarray.astype, (self, dtype, order), {"copy": copy})  # type: ignore[no-any-return]

    def get(
        self, stream: object = None, order: Any = "C", out: Any = None, blocking: bool = True
    ) -> Array:
        _require_affordable("get", self._host)
        if out is None:
            return self._host.copy(order)
        self._require_alike("get", out)
        out[...] = self._host
        return out  # type: ignore[no-any-return]

    def set(self, arr: Array, stream: object = None) -> None:
        self._require_alike("set", arr)
        if not self._host.flags.forc:
            raise RuntimeError("set needs a contiguous CuPy array")
        self._host[...] = arr
        self._note_written()

    def _require_alike(self, method: str, host: object) -> None:
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            found = getattr(host, "dtype", "") if isinstance(host, np.ndarray) else type(host)
            raise TypeError(f"{method} takes a NumPy array of {self.dtype}, not {found}")
        if host.shape != self.shape:
            raise ValueError(f"{method} takes an array of shape {self.shape}, not {host.shape}")

    @property
    def _offset(self) -> int:
        return _address(self._host) - self._memory.host if self._host.size else 0

    def _select(self, key: Any) -> Array:
        """One element is a view too, of rank 0."""
        found = self._host[key]
        if isinstance(found, np.generic):
            return self._host[(*key, ...) if isinstance(key, tuple) else (key, ...)]
        return found  # type: ignore[no-any-return]

    def _holds(self, host: Array) -> bool:
        return bool(host.size) and 0 <= _address(host) - self._memory.host < self._memory.size

    def _view(self, host: Array) -> ndarray:
        start, stop = (end - self._memory.host for end in byte_bounds(host))
        if start < 0 or stop > self._memory.size:
            raise ValueError(f"the view reaches outside its {self._memory.size:,} bytes")
        view = ndarray.__new__(ndarray)
        view._memory, view._host = self._memory, host
        view.base = self if self.base is None else self.base
        return view

    def _poison(self) -> None:
        """Fills a new allocation as `gpuops.empty` does: with NaN, or else 0xA5 in each byte."""
        if not _is_too_large(self._host) and self._memory.size < SPARSE_BYTES:
            element = np.dtype(np.uint8) if self.dtype.char == "V" else self._host.real.dtype
            bits(self._memory.buffer.bytes.view(element))[...] = poison_bits(element)

    def _note_written(self, key: Any = ...) -> None:
        buffer, host = self._memory.buffer, self._host
        if key is ... and host.flags.forc:
            buffer.note_written(self._offset, self._offset + host.nbytes)
        elif not buffer.is_all_written:
            element = np.void(bytes([WRITTEN] * host.itemsize))
            mask: Array = np.ndarray(
                host.shape, element.dtype, buffer.init_mask, self._offset, host.strides
            )
            mask[key] = element

    def _as_tensor(self) -> Tensor:
        """A kernel can reach just this view's span through it."""
        host, buffer, offset = self._host, self._memory.buffer, self._offset
        array = HostArray(self, offset, host.shape, host.strides, host.dtype)
        window = buffer.window(*array.span, is_writable=True)
        return ForeignTensor(array, current_device(), buffer, offset, window)

    @staticmethod
    def _of_tensor(tensor: Tensor) -> ndarray:
        buffer = tensor._memory
        assert isinstance(buffer, GlobalBuffer)
        pointer = MemoryPointer(Allocation(buffer, tensor), tensor._offset)
        return ndarray(tensor.shape, tensor.dtype, pointer, tensor.strides)


def _add_numpys_members() -> None:
    def method(name: str) -> Callable[..., Any]:
        def run(*given: Any, **keywords: Any) -> Any:
            if name == "dot":
                require_on_device(name, *given)
            return call(getattr(np.ndarray, name), given, keywords)

        return run

    def host_method(name: str) -> Callable[..., Any]:
        return lambda self, *given, **keywords: getattr(self._host, name)(*given, **keywords)

    def plain(name: str) -> property:
        return property(lambda self: getattr(self._host, name))

    def viewing(name: str) -> property:
        return property(
            lambda self: _adopt(getattr(self._host, name), [self], keeps_order=False),
            lambda self, value: getattr(self, name).__setitem__(..., value),
        )

    for names, make in [
        (_METHODS, method),
        (f"{_HOST_METHODS} {_TEXT_METHODS}", host_method),
        ("flags itemsize nbytes ndim size strides", plain),
        ("T mT real imag", viewing),
    ]:
        for name in names.split():
            setattr(ndarray, name, make(name))


_add_numpys_members()


def checked_dtype(given: Any) -> DType:
    dtype: DType = np.dtype(given)
    is_known = dtype.char in "?bBhHiIlLqQefdFDV" and not is_float8(dtype)
    if dtype.hasobject or not (is_known or dtype == BFLOAT16):
        raise ValueError(f"Unsupported dtype {dtype}: CuPy has no such arrays")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def allocate_like(host: Array, dtype: DType, keeps_order: bool) -> ndarray:
    """Zeros that count as unwritten. The axes lie in C's order, or else in those of `host`."""
    axes = list(range(host.ndim))
    if keeps_order and not host.flags.c_contiguous:
        axes.sort(key=lambda axis: -abs(host.strides[axis]))
    dense = contiguous_strides(tuple(host.shape[axis] for axis in axes), dtype.itemsize)
    strides = [dense[axes.index(axis)] for axis in range(host.ndim)]
    return ndarray(host.shape, dtype, alloc(host.size * dtype.itemsize), strides)


def upload(host: Array, keeps_order: bool = False) -> ndarray:
    array = allocate_like(host, checked_dtype(host.dtype), keeps_order)
    array._host[...] = host
    array._note_written()
    return array


def as_device_array(value: Any) -> ndarray | None:
    """It shares the memory of another library's array on the CPU device."""
    if isinstance(value, ndarray):
        return value
    if isinstance(value, Tensor) and value.device.is_cpu:
        return ndarray._of_tensor(value)
    is_on_gpu = is_torch_tensor(value) and value.is_cuda
    if is_on_gpu and isinstance(array := describe_array(value, "the tensor"), HostArray):
        assert array.record
        array.record.expose()  # so that each launch learns what PyTorch has written since
        offset = array.address - array.record.host + array.record.start
        pointer = MemoryPointer(Allocation(array.record.buffer, value), offset)
        return ndarray(array.shape, array.dtype, pointer, array.strides)
    return None


def on_host(value: Any, seen: list[ndarray] | None = None) -> Any:
    """With NumPy's views in place of our arrays, which are added to `seen`."""
    if isinstance(value, Tensor):
        value = as_device_array(value)
    if isinstance(value, ndarray):
        if seen is not None:
            seen.append(value)
        return value._host
    if type(value) in (list, tuple):
        return type(value)(on_host(item, seen) for item in value)
    if isinstance(value, slice):
        return slice(*on_host((value.start, value.stop, value.step)))
    return value


def require_on_device(function: str, *values: object) -> None:
    for value in values:
        if isinstance(value, list | tuple):
            require_on_device(function, *value)
        elif isinstance(value, np.ndarray):
            raise TypeError(
                f"Unsupported type {type(value)}: {function} takes no host array; "
                "copy it with cupy.asarray"
            )


def require_operands(function: str, *values: object) -> None:
    for value in values:
        require_on_device(function, value)
        if not isinstance(value, ndarray | Tensor | np.generic | int | float | complex):
            raise TypeError(f"Unsupported type {type(value)}: {function} takes arrays and scalars")


def call_function(function: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
    name = function.__name__
    if name not in rules.TAKE_HOST_ARRAYS:
        require_on_device(name, *(given if name in rules.TAKE_NONE else given[:1]))
    result = call(function, given, keywords)
    return upload(np.asarray(on_host(result))) if name in rules.GIVE_SCALARS else result


def call_ufunc(ufunc: np.ufunc, method: str, given: Any, keywords: dict[str, Any]) -> Any:
    require_operands(ufunc.__name__, *given[: ufunc.nin if method == "__call__" else 1])
    if method != "__call__":
        return call(getattr(ufunc, method), given, keywords)
    if outputs := given[ufunc.nin :]:
        given, keywords = given[: ufunc.nin], keywords | {"out": tuple(outputs)}
    return call(ufunc, given, keywords)


def call(function: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
    """Calls NumPy, which then warns of nothing, as CuPy does not."""
    name, arrays, written = function.__name__, list[ndarray](), list[ndarray]()
    require_on_device(f"the out of {name}", keywords.get("out"))
    arguments = on_host(tuple(given), arrays)
    named = {key: on_host(value, arrays) for key, value in keywords.items()}
    for array in arrays:
        if not (name in rules.ONLY_VIEW and array._host.flags.c_contiguous):
            _require_affordable(name, array._host)
    with np.errstate(all="ignore"):
        result = function(*arguments, **named)
    on_host([keywords.get("out"), *given[: name in rules.WRITE_THEIR_FIRST]], written)
    for array in written:
        array._note_written()
    return _adopt(result, arrays, name in rules.KEEP_THE_ORDER)


def _adopt(result: Any, arrays: list[ndarray], keeps_order: bool) -> Any:
    """A result is one of the arrays, a view of one, or new. No scalar comes to the host."""
    if isinstance(result, list | tuple):
        items = [_adopt(item, arrays, keeps_order) for item in result]
        return getattr(result, "_make", type(result))(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    host = np.asarray(result)
    if same := [array for array in arrays if array._host is host]:
        return same[0]
    holders = (array._view(host) for array in arrays if array._holds(host))
    view = next(holders, None)
    return upload(host, keeps_order) if view is None else view


def _address(host: Array) -> int:
    return host.__array_interface__["data"][0]  # type: ignore[no-any-return]


def _is_host_scalar(value: object) -> bool:
    return isinstance(value, np.ndarray) and not value.ndim


def _is_too_large(host: Array) -> bool:
    return host.size > MAX_SAMPLED and current_options().sample is not None


def _require_affordable(what: str, host: Array) -> None:
    if _is_too_large(host):
        raise OutOfBudget(f"CuPy's {what} would touch {host.size:,} elements")
