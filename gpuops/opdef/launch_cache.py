"""Caches calls that came to launches alone, so that the next one like it skips planning.

Planning costs many times what a launch does. It depends only on each array's shape, strides,
dtype, device and alignment, and on whether the output overlaps an input. A Python number that
goes by value may differ from call to call.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuops.core.immediate import Immediate, as_word
from gpuops.core.kernel import BoundKernel, is_recording
from gpuops.core.spec import Shape
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.core.walk import VECTOR_BYTES, is_forced
from gpuops.devices.discovery import EmulatedCupyArray, cupy_allocator, cupy_array_type
from gpuops.devices.protocol import Launcher
from gpuops.opdef.calling import scalar_operand
from gpuops.opdef.operator import Operator
from gpuops.opdef.plan import Plan, only_kernels

_MAX_ENTRIES = 256  # for one operator and set of attributes
_NUMBERS = {bool, int, float}

_Pointers = list[tuple[int, int, int]]


class LaunchCache:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._entries: dict[Hashable, _CachedCall] = {}

    def launch(self, inputs: tuple[Any, ...], out: Any) -> Any:
        """On a hit, launches and gives the output. On a miss, gives None."""
        key, addresses = _describe(inputs, out)
        entry = self._entries.get(key)
        if entry is None or is_recording() or is_forced():
            return None
        for position, dtype in entry.immediates:
            # It raises what planning would, and may choose another of an input's own dtypes.
            declared = self._operator.inputs[position]
            value = scalar_operand(
                self._operator, declared.name, inputs[position], declared.dtypes or (dtype,)
            )
            if value.dtype != dtype:
                return None
            addresses[position] = as_word(value)
        if out is None:
            out = entry.allocate()
            addresses.append(out.address if type(out) is Tensor else out.data.ptr)
        elif not entry.is_safe(addresses):
            return None
        # Each call has its own, since another stream's may still be running.
        scratch = [allocate() for allocate in entry.scratch] if entry.scratch else ()
        addresses += [buffer.address for buffer in scratch]
        for launch, template, pointers in entry.launches:
            arguments = template.copy()
            for position, operand, offset in pointers:
                arguments[position] = np.uint64(addresses[operand] + offset)
            launch(tuple(arguments))
        return out

    def store(self, inputs: tuple[Any, ...], out: Any, plan: Plan) -> None:
        """From a plan that has just run on these arrays."""
        key, _ = _describe(inputs, out)
        if key is None or is_forced() or len(plan.outputs) != 1:
            return
        pairs = zip(inputs, plan.inputs, strict=True)
        if any(type(given) in _NUMBERS and not isinstance(x, Immediate) for given, x in pairs):
            return  # it was uploaded
        kernels, scratch = only_kernels(plan)
        pointers = [_pointers(k, [*plan.inputs, *plan.outputs, *scratch]) for k in kernels]
        if kernels and all(pointers):
            if len(self._entries) >= _MAX_ENTRIES:
                self._entries.clear()
            launches = [
                (k.launcher(), k.scalars(), p) for k, p in zip(kernels, pointers, strict=True)
            ]
            as_cupy = not any(isinstance(given, Tensor) for given in inputs)
            self._entries[key] = _CachedCall(
                launches, plan, scratch, as_cupy, self._operator.in_place
            )


class _CachedCall:
    """It holds no tensor, and so keeps no memory alive. The operands are the inputs, the output
    and then the scratch space."""

    def __init__(
        self,
        launches: Sequence[tuple[Launcher, list[np.generic], _Pointers]],
        plan: Plan,
        scratch: Sequence[Tensor],
        as_cupy: bool,
        in_place: bool,
    ) -> None:
        (out,), inputs = plan.outputs, list(enumerate(plan.inputs))
        self.launches, self.allocate = launches, _allocator(out, as_cupy)
        self.scratch = [partial(tensor.device.allocate, tensor.nbytes) for tensor in scratch]
        self.immediates = [(at, x.dtype) for at, x in inputs if isinstance(x, Immediate)]
        out_start, out_stop = span(*_layout(out))
        # For each input: the distances from the output at which the two overlap.
        self._overlaps = [
            (at, out_start - stop, out_stop - start, in_place and _layout(x) == _layout(out))
            for at, x in inputs
            if not isinstance(x, Immediate)
            for start, stop in [span(*_layout(x))]
        ]

    def is_safe(self, addresses: Sequence[int]) -> bool:
        for position, low, high, may_coincide in self._overlaps:
            distance = addresses[position] - addresses[-1]
            if low < distance < high and (distance or not may_coincide):
                return False
        return True


def _layout(tensor: Tensor) -> tuple[Shape, Shape, int]:
    return tensor.shape, tensor.strides, tensor.itemsize


def _describe(inputs: tuple[Any, ...], out: Any) -> tuple[Hashable, list[int]]:
    """The key is None unless, Python's numbers aside, all are CuPy arrays, or all are plain Tensors
    with memory."""
    arrays, addresses = inputs if out is None else (*inputs, out), list[int]()
    kind: Any = next((kind for kind in map(type, inputs) if kind not in _NUMBERS), None)
    key: list[Any] = [kind, len(inputs)]
    is_tensor = kind is Tensor
    if not (is_tensor or (kind and kind is cupy_array_type() and not _is_emulated(kind))):
        return None, addresses
    for array in arrays:
        if type(array) in _NUMBERS:
            addresses.append(0)
            key.append(None)
            continue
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


def _pointers(kernel: BoundKernel, operands: Sequence[Tensor]) -> _Pointers:
    """Each pointer's position, operand and offset. Empty if one has no single operand."""
    found = []
    for position, argument in enumerate(kernel.arguments):
        if isinstance(argument, Tensor):
            owners = [i for i, tensor in enumerate(operands) if _shares(tensor, argument)]
            if len(owners) != 1 or position in kernel.maps:
                return []
            found.append((position, owners[0], argument.address - operands[owners[0]].address))
    return found


def _shares(a: Tensor, b: Tensor) -> bool:
    has_memory = not (isinstance(a, Immediate) or isinstance(b, Immediate))
    return a is b or (has_memory and a._memory is b._memory)


def _allocator(like: Tensor, as_cupy: bool) -> Callable[[], Any]:
    shape, dtype, device = like.shape, like.dtype, like.device
    if as_cupy:
        return cupy_allocator(device, shape, dtype)
    return lambda: Tensor(shape, dtype, device=device).allocate()
