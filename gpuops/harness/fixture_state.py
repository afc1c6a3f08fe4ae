"""The tensors of one hand-written test, and the checks on them. The fixtures are its methods."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.spec import TensorSpec, as_shape
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import is_cupy_array
from gpuops.devices.protocol import Device
from gpuops.errors import DTypeError, ShapeError, UsageError, ValidationError
from gpuops.harness.compare import compare
from gpuops.harness.guarded import GuardedTensor
from gpuops.harness.run import GuardedRun
from gpuops.numerics.arguments import require_text
from gpuops.numerics.distributions import Distribution, generator
from gpuops.numerics.dtypes import as_dtype, convert
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Tolerance


class FixtureState:
    """The test launches for itself, so this run is only ever asked for its damage."""

    def __init__(self, device: Device, seed: int, test_id: str) -> None:
        self._run, self._seed, self._test_id = GuardedRun(device), seed, test_id

    def make_tensor(
        self,
        shape: Iterable[int] | int,
        dtype: object,
        *,
        fill: Distribution | ArrayLike | None = None,
        layout: str = "contiguous",
    ) -> Any:
        """An allocated, guarded tensor. `fill` is a distribution, an array or a scalar; without
        one the tensor is an output, and is poisoned."""
        require_text(layout=layout)
        run, extents, known = self._run, as_shape(shape), as_dtype(dtype)
        name = f"tensor{(position := len(run.inputs) + len(run.outputs))}"
        if fill is None:
            if layout == "broadcast":
                raise UsageError("the broadcast layout is for inputs, so it needs a fill")
            run.add_output(name, TensorSpec(extents, known), layout)
            return run.outputs[name]
        if isinstance(fill, Distribution):
            contents = fill.sample(extents, known, generator(self._seed, self._test_id, position))
        else:
            contents = convert(fill, known)
            if contents.ndim and contents.shape != extents:
                raise ShapeError(f"the fill has the shape {contents.shape}, not {extents}")
        run.add_input(name, np.broadcast_to(contents, extents), layout)
        run.inputs[name].may_change = None
        return run.inputs[name]

    def assert_matches(self, actual: Any, expected: ArrayLike, **limits: Any) -> None:
        """Rounds `expected` to the result's dtype, and compares under `Tolerance(**limits)`."""
        __tracebackhide__ = True
        tolerance = Tolerance(**limits)
        if tolerance.bound:
            raise UsageError("bound= is for declarations; here give ulp=, rtol= or atol=")
        if isinstance(expected, Tensor) or is_cupy_array(expected):
            raise UsageError("the expected values must be on the host, such as tensor.host")
        tensor = Tensor.from_cupy(actual) if is_cupy_array(actual) else actual
        values = tensor.get() if isinstance(tensor, Tensor) else np.asarray(tensor)
        try:
            answer = convert(expected, as_dtype(values.dtype))
        except DTypeError as error:
            raise ValidationError(f"the result cannot be as expected: {error}") from None

        unwritten = tensor.poison if isinstance(tensor, GuardedTensor) else None
        comparison = compare(values, Expectation(answer, tolerance), unwritten)
        if not comparison.ok:
            made = [*self._run.inputs.values(), *self._run.outputs.values()]
            guarded = (tensor for tensor in made if isinstance(tensor, GuardedTensor))
            inputs = {tensor.name: tensor.host for tensor in guarded if tensor.is_filled}
            message = comparison.explain("result", inputs)
            raise ValidationError(message, comparisons={"result": comparison})

    def verify(self) -> None:
        """Fails if a guard band is damaged, or an input has changed."""
        __tracebackhide__ = True
        if problems := [damage.message for damage in self._run.damage()]:
            raise ValidationError("\n".join(problems))
