"""An operator with its attributes set."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuops.core.attributes import resolve_attributes
from gpuops.core.calling import as_operands, call, call_gradients
from gpuops.core.operator import Operator
from gpuops.core.plan import Plan
from gpuops.core.reference import expectations
from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError


class Op:
    """What `gpuops.create` returns. Several outputs come as a tuple, and one comes alone."""

    def __init__(self, operator: Operator, attrs: Mapping[str, object]) -> None:
        self._operator = operator
        self.name = operator.name
        self.attrs = resolve_attributes(operator.name, operator.attrs, attrs)

    def __repr__(self) -> str:
        attrs = "".join(f", {name}={value!r}" for name, value in self.attrs.items())
        return f"gpuops.create({self.name!r}{attrs})"

    def __call__(self, *inputs: Any, out: Any = None, device: str | Device | None = None) -> Any:
        """Runs the kernel. NumPy arrays pass through `device`; others stay where they are."""
        return _unwrapped(call(self._operator, self.attrs, inputs, _wrapped(out), device))

    def grad(
        self, inputs: Sequence[Any], dout: Any, *, device: str | Device | None = None
    ) -> tuple[Any, ...]:
        """Given the output's gradient, one for each input, or None where there is none."""
        if not isinstance(inputs, tuple | list):
            raise UsageError(
                f"{self.name}: grad takes a tuple of inputs, as in op.grad((x,), dout)"
            )
        return call_gradients(self._operator, self.attrs, inputs, _wrapped(dout) or (), device)

    def infer(self, *inputs: TensorSpec) -> tuple[TensorSpec, ...]:
        """The outputs' shapes and dtypes. It needs no data, no device and no compiler."""
        return self._operator.infer(inputs, self.attrs)

    def reference(self, *inputs: Any) -> Any:
        """The right answer, from NumPy in higher precision, rounded to the output's dtype."""
        operands = as_operands(self._operator, inputs)
        arrays = [each.get() if isinstance(each, Tensor) else each for each in operands]
        return _unwrapped(
            [each.values for each in expectations(self._operator, self.attrs, arrays)]
        )

    def configure(self, *inputs: Tensor, out: Tensor | Sequence[Tensor] | None = None) -> Plan:
        """Checks shapes and picks the kernel. Without `out`, the plan makes its `outputs`."""
        outputs = _wrapped(out)
        if not all(isinstance(each, Tensor) for each in (*inputs, *(outputs or ()))):
            raise UsageError(f"{self.name}: configure takes Tensors; see Tensor.from_cupy")
        return Plan(self._operator, self.attrs, inputs, outputs)


def _wrapped(out: Any) -> Sequence[Any] | None:
    return out if out is None or isinstance(out, tuple | list) else (out,)


def _unwrapped(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
