"""Caches calls that came to a single launch, so that the next one like it skips planning.

Planning costs many times what a launch does. It depends only on each array's shape, strides,
dtype, device and alignment, and on whether the output overlaps an input.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gpuops.core.kernel import BoundKernel, is_recording
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.core.walk import VECTOR_BYTES, is_forced
from gpuops.devices.discovery import EmulatedCupyArray, cupy_allocator, cupy_array_type
from gpuops.opdef.plan import Plan, only_kernel

_MAX_ENTRIES = 256  # for one operator and set of attributes


class LaunchCache:
    def __init__(self, in_place: bool) -> None:
        self._in_place = in_place
        self._entries: dict[Hashable, _CachedLaunch] = {}

    def launch(self, inputs: tuple[Any, ...], out: Any) -> Any:
        """On a hit, launches and gives the output. On a miss, gives None."""
        key, addresses = _describe(inputs, out)
        entry = self._entries.get(key)
        if entry is None or is_recording() or is_forced():
            return None
        if out is None:
            out = entry.allocate()
            addresses.append(out.address if type(out) is Tensor else out.data.ptr)
        elif not entry.is_safe(addresses):
            return None
        arguments = entry.arguments.copy()
        for position, operand, offset in entry.pointers:
            arguments[position] = np.uint64(addresses[operand] + offset)
        entry.launch(tuple(arguments))
        return out

    def store(self, inputs: tuple[Any, ...], out: Any, plan: Plan) -> None:
        """From a plan that has just run on these arrays."""
        key, _ = _describe(inputs, out)
        if key is None or is_forced() or len(plan.outputs) != 1:
            return
        kernel, operands = only_kernel(plan), [*plan.inputs, *plan.outputs]
        if kernel and (pointers := _pointers(kernel, operands)):
            if len(self._entries) >= _MAX_ENTRIES:
                self._entries.clear()
            allocate = _allocator(operands[-1], as_cupy=not isinstance(inputs[0], Tensor))
            self._entries[key] = _CachedLaunch(kernel, pointers, operands, allocate, self._in_place)


class _CachedLaunch:
    """It holds no tensor, and so keeps no memory alive. The output is the last operand."""

    def __init__(
        self,
        kernel: BoundKernel,
        pointers: Sequence[tuple[int, int, int]],
        operands: Sequence[Tensor],
        allocate: Callable[[], Any],
        in_place: bool,
    ) -> None:
        self.launch, self.arguments = kernel.launcher(), kernel.scalars()
        self.pointers, self.allocate = pointers, allocate
        *spans, (out_start, out_stop) = (span(t.shape, t.strides, t.itemsize) for t in operands)
        *layouts, out_layout = ((t.shape, t.strides, t.itemsize) for t in operands)
        # For each input: the distances from the output at which the two overlap.
        self._overlaps = [
            (out_start - stop, out_stop - start, in_place and layout == out_layout)
            for (start, stop), layout in zip(spans, layouts, strict=True)
        ]

    def is_safe(self, addresses: Sequence[int]) -> bool:
        for address, (low, high, may_coincide) in zip(addresses, self._overlaps, strict=False):
            distance = address - addresses[-1]
            if low < distance < high and (distance or not may_coincide):
                return False
        return True


def _describe(inputs: tuple[Any, ...], out: Any) -> tuple[Hashable, list[int]]:
    """The key is None unless all are CuPy arrays, or all are plain Tensors with memory."""
    arrays = inputs if out is None else (*inputs, out)
    kind, addresses = type(arrays[0]) if arrays else None, list[int]()
    key: list[Any] = [kind, len(inputs)]
    is_tensor = kind is Tensor
    if not (is_tensor or (kind is cupy_array_type() and not _is_emulated(kind))):
        return None, addresses
    for array in arrays:
        if type(array) is not kind or (is_tensor and array.is_resizable):
            return None, addresses
        if is_tensor:
            address, device = array.address, array.device
        else:
            pointer = array.data
            address, device = pointer.ptr, pointer.device_id
        addresses.append(address)
        key += array.shape, array.strides, array.dtype, device, address % VECTOR_BYTES
    return tuple(key), addresses


def _is_emulated(kind: type | None) -> bool:
    return kind is not None and issubclass(kind, EmulatedCupyArray)


def _pointers(kernel: BoundKernel, operands: Sequence[Tensor]) -> list[tuple[int, int, int]]:
    """Each pointer's position, operand and offset. Empty if one has no single operand."""
    found = []
    for position, argument in enumerate(kernel.arguments):
        if isinstance(argument, Tensor):
            owners = [i for i, tensor in enumerate(operands) if tensor._memory is argument._memory]
            if len(owners) != 1 or position in kernel.maps:
                return []
            found.append((position, owners[0], argument.address - operands[owners[0]].address))
    return found


def _allocator(like: Tensor, as_cupy: bool) -> Callable[[], Any]:
    shape, dtype, device = like.shape, like.dtype, like.device
    if as_cupy:
        return cupy_allocator(device, shape, dtype)
    return lambda: Tensor(shape, dtype, device=device).allocate()
