"""An operator with its attributes set."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError
from gpuops.opdef.attributes import resolve_attributes
from gpuops.opdef.calling import call, call_gradients, on_host
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.flattening import flatten, regroup
from gpuops.opdef.launch_cache import LaunchCache
from gpuops.opdef.operator import Operator
from gpuops.opdef.plan import Plan
from gpuops.opdef.reference import expectations
from gpuops.opdef.templated import Templated


class Op:
    """What `gpuops.create` returns. Several outputs come as a tuple, and one comes alone."""

    def __init__(self, operator: Operator, attrs: Mapping[str, object]) -> None:
        self._operator = operator
        self.name = operator.name
        self.attrs = resolve_attributes(operator.name, operator.attrs, attrs)
        # A user's own `prepare` may depend on more than the launch cache's key.
        is_plain = isinstance(operator, Elementwise | Templated) and not operator.many_outputs
        self._cache = LaunchCache(operator) if is_plain and operator.is_flat else None

    def __repr__(self) -> str:
        attrs = "".join(f", {name}={value!r}" for name, value in self.attrs.items())
        return f"gpuops.create({self.name!r}{attrs})"

    def __call__(self, *inputs: Any, out: Any = None, device: str | Device | None = None) -> Any:
        """Runs the kernel. NumPy arrays pass through `device`; others stay where they are."""
        cache = self._cache if device is None else None
        if cache and (result := cache.launch(inputs, out)) is not None:
            return result
        operator, attrs, tensors, _ = flatten(self._operator, self.attrs, inputs)
        results, plan = call(operator, attrs, tensors, _wrapped(out), device)
        if cache:
            cache.store(inputs, out, plan)
        return self._unwrapped(results)

    def grad(
        self, inputs: Sequence[Any], dout: Any, *, device: str | Device | None = None
    ) -> tuple[Any, ...]:
        """Given the output's gradient, one for each input, or None where there is none."""
        if not isinstance(inputs, tuple | list):
            raise UsageError(
                f"{self.name}: grad takes a tuple of inputs, as in op.grad((x,), dout)"
            )
        operator, attrs, tensors, counts = flatten(self._operator, self.attrs, inputs)
        results = call_gradients(operator, attrs, tensors, _wrapped(dout) or (), device)
        if self._operator.is_flat:
            return results
        return tuple(regroup(self._operator.inputs, counts, results)[: len(inputs)])

    def infer(self, *inputs: Any) -> tuple[TensorSpec, ...]:
        """The outputs' shapes and dtypes. It needs no data, no device and no compiler."""
        operator, attrs, specs, _ = flatten(self._operator, self.attrs, inputs, has_data=False)
        return operator.infer_logical(specs, attrs)

    def reference(self, *inputs: Any) -> Any:
        """The right answer, from NumPy in higher precision, rounded to the output's dtype."""
        operator, attrs, tensors, _ = flatten(self._operator, self.attrs, inputs)
        expected = expectations(operator, attrs, on_host(operator, tensors))
        return self._unwrapped([expectation.values for expectation in expected])

    def configure(self, *inputs: Any, out: Tensor | Sequence[Tensor] | None = None) -> Plan:
        """Checks shapes and picks the kernel. Without `out`, the plan makes its `outputs`."""
        operator, attrs, tensors, _ = flatten(self._operator, self.attrs, inputs)
        outputs = _wrapped(out)
        if not all(isinstance(tensor, Tensor) for tensor in (*tensors, *(outputs or ()))):
            raise UsageError(f"{self.name}: configure takes Tensors; see Tensor.from_cupy")
        return Plan(operator, attrs, tensors, outputs)

    def _unwrapped(self, results: Sequence[Any]) -> Any:
        is_alone = len(results) == 1 and not self._operator.many_outputs
        return results[0] if is_alone else tuple(results)


def _wrapped(out: Any) -> Sequence[Any] | None:
    return out if out is None or isinstance(out, tuple | list) else (out,)
