"""Calls an operator on whatever users hold: CuPy or NumPy arrays, Tensors, and Python scalars."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gpuops.core.immediate import Immediate
from gpuops.core.spec import TensorSpec, as_shape
from gpuops.core.strides import may_overlap_itself
from gpuops.core.tensor import Tensor, common_device
from gpuops.devices.discovery import get_device, is_cupy_array
from gpuops.devices.protocol import Device
from gpuops.errors import DTypeError, ShapeError, UsageError, brief
from gpuops.numerics.dtypes import Array, DType, as_dtype, convert, is_float
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.gradient import check_douts
from gpuops.opdef.operator import Operator
from gpuops.opdef.plan import Plan, check_outputs


def call(
    operator: Operator,
    attrs: Mapping[str, Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any] | None,
    device_choice: str | Device | None,
) -> tuple[Sequence[Any], Plan]:
    """The results are `outputs` if given, and else of the same kind as the inputs."""
    operands = as_operands(operator, inputs)
    specs = operator.infer([TensorSpec(array.shape, array.dtype) for array in operands], attrs)
    targets = [_as_array(operator, "out", out) for out in outputs or ()]
    if outputs is not None:
        check_outputs(operator.name, targets, specs)

    host_outputs = [out for out in outputs or () if isinstance(out, np.ndarray | np.generic)]
    for output in host_outputs:
        if not output.flags.writeable or may_overlap_itself(output.shape, output.strides):
            raise ShapeError(f"{operator.name}: out is read-only, or its elements may overlap")

    by_value = isinstance(operator, Elementwise)
    is_on_host = outputs is None and not any(isinstance(x, Tensor) for x in operands)
    if by_value and is_on_host and (device := get_device(device_choice)).is_cpu:
        return _call_in_host_memory(operator, attrs, operands, specs, device)
    tensors = _on_device(operator, operands, targets, device_choice, by_value)
    plan = Plan(operator, attrs, tensors, [t for t in targets if isinstance(t, Tensor)] or None)
    _run(plan, allocate=bool(host_outputs) or outputs is None)
    if outputs is None:
        return [_like(inputs, tensor) for tensor in plan.outputs], plan
    for output, tensor in zip(host_outputs, plan.outputs, strict=False):
        np.copyto(np.asarray(output), tensor.get())
    return outputs, plan


def _call_in_host_memory(
    operator: Operator,
    attrs: Mapping[str, Any],
    arrays: Sequence[Any],
    specs: Sequence[TensorSpec],
    device: Device,
) -> tuple[Sequence[Array], Plan]:
    from gpuops.opdef.in_host_memory import as_input, new_output

    tensors = [as_input(array, device) for array in arrays]
    results, targets = zip(*(new_output(spec, device) for spec in specs), strict=True)
    (plan := Plan(operator, attrs, tensors, targets)).run()
    return results, plan


def call_gradients(
    operator: Operator,
    attrs: Mapping[str, Any],
    inputs: Sequence[Any],
    douts: Sequence[Any],
    device_choice: str | Device | None,
) -> tuple[Any, ...]:
    """One for each input, of the same kind as the inputs, or None."""
    operands = as_operands(operator, inputs)
    specs = [TensorSpec(array.shape, array.dtype) for array in operands]
    seeds = [_as_array(operator, "dout", dout) for dout in douts]
    check_douts(operator.name, seeds, operator.infer(specs, attrs))
    if not operator.gradients and any(is_float(spec.dtype) for spec in specs):
        raise UsageError(f"{operator.name} declares no gradient; give it gradient=")

    tensors = _on_device(operator, [*operands, *seeds], [], device_choice)
    results = []
    for gradient in operator.gradients_for(specs, attrs):
        if plan := gradient and Plan(gradient, attrs, tensors, None):
            _run(plan, allocate=True)
        results.append(plan and _like([*inputs, *douts], plan.outputs[0]))
    return tuple(results)


def _on_device(
    operator: Operator,
    operands: Sequence[Tensor | Array],
    targets: Sequence[Tensor | Array],
    device_choice: str | Device | None,
    scalars_by_value: bool = False,
) -> list[Tensor]:
    resident = [array for array in (*operands, *targets) if isinstance(array, Tensor)]
    hosted = [array for array in operands if not isinstance(array, Tensor) and array.ndim]
    if resident and (hosted or not all(isinstance(out, Tensor) for out in targets)):
        raise UsageError(f"{operator.name}: arrays must be all on the host or all on the device")
    device = common_device(resident, device_choice)

    def placed(array: Array) -> Tensor:
        return (Immediate if scalars_by_value and not array.ndim else upload)(array, device)

    return [array if isinstance(array, Tensor) else placed(array) for array in operands]


def _run(plan: Plan, allocate: bool) -> None:
    if allocate:
        for tensor in plan.outputs:
            tensor.allocate()
    plan.run()


def _like(given: Sequence[Any], result: Tensor) -> Any:
    if any(map(is_cupy_array, given)):
        return result.to_cupy()
    return result if any(isinstance(value, Tensor) for value in given) else result.get()


def as_operands(operator: Operator, inputs: Sequence[Any]) -> list[Tensor | Array]:
    """A Python scalar takes the dtype of the arrays beside it."""
    operator.check_arity(len(inputs))
    arrays = {
        declared: _as_array(operator, declared.name, value)
        for declared, value in zip(operator.inputs, inputs, strict=True)
        if isinstance(value, np.generic) or not isinstance(value, int | float)
    }
    shared = next((array.dtype for declared, array in arrays.items() if not declared.dtypes), None)
    if shared is None:
        raise DTypeError(f"{operator.name}: Python scalars have no dtype; pass at least one array")
    return [
        arrays[declared]
        if declared in arrays
        else scalar_operand(operator, declared.name, value, declared.dtypes or (shared,))
        for declared, value in zip(operator.inputs, inputs, strict=True)
    ]


def on_host(operator: Operator, inputs: Sequence[Any]) -> list[Array]:
    return [x.get() if isinstance(x, Tensor) else x for x in as_operands(operator, inputs)]


def _as_array(operator: Operator, name: str, value: object) -> Tensor | Array:
    try:
        if isinstance(value, Tensor):
            return value
        if is_cupy_array(value):
            return Tensor.from_cupy(value)
        if isinstance(value, np.ndarray | np.generic) and not np.ma.isMaskedArray(value):
            array = np.asarray(value)
            native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
            dtype = as_dtype(native)
            as_shape(array.shape)  # refuses what is past the limits before anything is copied
            return array.astype(dtype, copy=False)
        raise DTypeError(f"expected a NumPy or CuPy array or a Tensor, not {type(value).__name__}")
    except (DTypeError, ShapeError) as error:
        raise type(error)(f"{operator.name}: {name}: {error}") from None


def scalar_operand(operator: Operator, name: str, value: float, dtypes: Sequence[DType]) -> Array:
    """In the first of the dtypes that holds it."""
    for dtype in dtypes:
        with suppress(DTypeError, OverflowError):
            return convert(float(value) if is_float(dtype) else value, dtype)
    names = ", ".join(map(str, dtypes))
    raise DTypeError(f"{operator.name}: {name} is {brief(value)}, which {names} cannot hold")


def upload(array: Array, device: Device) -> Tensor:
    tensor = Tensor(array.shape, array.dtype, device=device).allocate()
    tensor.set(array)
    return tensor
