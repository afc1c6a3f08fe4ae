"""A `CUtensorMap` for either device, under the rules of `cuTensorMapEncodeTiled`."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gpuops.core.host_arrays import HostArray, describe_array, is_torch_tensor
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import is_cupy_array
from gpuops.emulator.async_units.tensor_maps import (
    CHUNK_BYTES,
    MAP_BYTES,
    MAX_BOX,
    MAX_ELEMENT_STRIDE,
    SWIZZLE_SPANS,
    ElementType,
    TiledLayout,
)
from gpuops.emulator.native.async_abi import MAX_RANK
from gpuops.errors import DeviceError, DTypeError, ShapeError, UsageError, brief

MAP_DTYPE = np.dtype(f"V{MAP_BYTES}")
_FLOATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_SIGNED = {"int32": "s32", "int64": "s64"}  # the rest are only moved, as unsigned integers
_MAX_EXTENT, _STRIDES = 1 << 32, range(0, 1 << 40, CHUNK_BYTES)


class TensorMap:
    """How TMA cuts an array into boxes. A kernel takes it as a `CUtensorMap`.

    Axes are in NumPy's order, which is the reverse of the kernel's coordinates. `shape` and
    `strides`, which are in bytes, give another view of the array's memory.
    """

    def __init__(
        self,
        array: Any,
        box: Sequence[int],
        *,
        swizzle: int = 0,
        fill: Literal["zero", "nan"] = "zero",
        element_strides: Sequence[int] | None = None,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        self._array = array = _as_array(array)
        name, size = array.dtype.name, array.dtype.itemsize
        if size not in (1, 2, 4, 8):
            raise DTypeError(f"a tensor map's elements have 1, 2, 4 or 8 bytes, unlike {name}")
        if not isinstance(swizzle, int | np.integer) or swizzle not in SWIZZLE_SPANS:
            raise UsageError(f"swizzle must be 0, 32, 64 or 128 bytes, not {brief(swizzle)}")
        if not isinstance(fill, str) or fill not in ("zero", "nan"):
            raise UsageError(f"fill must be 'zero' or 'nan', not {brief(fill)}")
        if fill == "nan" and name not in _FLOATS:
            raise DTypeError(f"a tensor map of {name} cannot fill with NaN")
        extents = array.shape if shape is None else _integers("shape", shape)
        if strides is None:
            strides = array.strides if shape is None else contiguous_strides(extents, size)
        if element_strides is None:
            element_strides = [1] * len(extents)
        self._layout = checked_layout(
            ElementType[(_FLOATS | _SIGNED).get(name, f"u{8 * size}")],
            *(extents, _integers("strides", strides), _integers("box", box)),
            _integers("element_strides", element_strides),
            SWIZZLE_SPANS.index(swizzle),
            fill == "nan",
        )

    def __repr__(self) -> str:
        return f"<gpuops.TensorMap of {self._layout.extents[::-1]} by {self._layout.box[::-1]}>"

    def encode(self) -> NDArray[np.uint8]:
        """Its 128 bytes, to copy to global or constant memory on the array's device."""
        if isinstance(self._array, HostArray):
            raise UsageError(
                "a host array has a device address only during a launch; pass its tensor map as "
                "an argument, or make one of a gpuops.Tensor"
            )
        return np.frombuffer(bytearray(encoded(self._layout, self._array).tobytes()), np.uint8)


def _as_array(array: Any) -> Tensor | HostArray:
    if isinstance(array, Tensor):
        return array
    if is_cupy_array(array):
        return Tensor.from_cupy(array)
    if isinstance(array, np.ndarray) or is_torch_tensor(array):
        return describe_array(array, "a tensor map's array")
    raise UsageError(
        f"a tensor map is of a Tensor, or an array of NumPy, CuPy or PyTorch, not {brief(array)}"
    )


def _integers(name: str, values: Sequence[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise UsageError(f"{name} must be a list of integers, not {brief(values)}") from None


def checked_layout(
    type: ElementType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    steps: tuple[int, ...],
    swizzle_mode: int,
    fills_with_nan: bool,
) -> TiledLayout:
    """From axes in NumPy's order."""

    def require(holds: bool, rule: str, given: object) -> None:
        if not holds:
            raise ShapeError(f"a tensor map needs {rule}, not {given}")

    require(1 <= len(shape) <= MAX_RANK, f"a rank from 1 to {MAX_RANK}", len(shape))
    for name, values in (("strides", strides), ("box", box), ("element_strides", steps)):
        require(len(values) == len(shape), f"{len(shape)} numbers in {name}", brief(values))
    for name, values, most in (
        ("extents", shape, _MAX_EXTENT),
        ("a box with sides", box, MAX_BOX),
        ("element strides", steps, MAX_ELEMENT_STRIDE),
    ):
        require(min(values) >= 1 and max(values) <= most, f"{name} from 1 to {most:,}", values)
    is_dense = (strides[-1] == type.size or shape[-1] == 1) and steps[-1] == 1
    require(is_dense, "a dense last axis", f"strides {strides} and element strides {steps}")
    are_aligned = all(stride in _STRIDES for stride in strides[:-1])
    require(are_aligned, "outer strides that are multiples of 16 bytes below 2^40", strides)
    row, span = box[-1] * type.size, SWIZZLE_SPANS[swizzle_mode]
    require(row % CHUNK_BYTES == 0, "a box whose rows are multiples of 16 bytes", row)
    require(not span or row <= span, f"a box whose rows fit its swizzle of {span} bytes", row)
    reversed_axes = shape[::-1], strides[-2::-1], box[::-1], steps[::-1]
    return TiledLayout(type, *reversed_axes, swizzle_mode, fills_with_nan)


def encoded(layout: TiledLayout, tensor: Tensor) -> np.void:
    if (capability := tensor.device.capability) < 90:
        raise DeviceError(f"a tensor map needs sm_90, and {tensor.device.name} is sm_{capability}")
    if excess := tensor.address % CHUNK_BYTES:
        raise ShapeError(f"a tensor map needs an array that starts on 16 bytes, not {excess} past")
    return np.void(tensor.device.encode_tensor_map(layout, tensor.address))
