"""The tensors of one hand-written test, and the checks on them. The fixtures are its methods."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.reference import Expectation
from gpuops.core.spec import as_shape
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import is_cupy_array
from gpuops.devices.protocol import Device
from gpuops.errors import DTypeError, ShapeError, UsageError, ValidationError
from gpuops.numerics.arguments import require_text
from gpuops.numerics.distributions import Distribution, generator
from gpuops.numerics.dtypes import as_dtype, convert
from gpuops.numerics.tolerance import Tolerance
from gpuops.validation.compare import compare
from gpuops.validation.guarded import GuardedTensor, poison


class Workbench:
    def __init__(self, device: Device, seed: int, test_id: str) -> None:
        self._device, self._seed, self._test_id = device, seed, test_id
        self._tensors: dict[GuardedTensor, str] = {}

    def make_tensor(
        self,
        shape: Iterable[int] | int,
        dtype: object,
        *,
        fill: Distribution | ArrayLike | None = None,
        layout: str = "contiguous",
    ) -> GuardedTensor:
        """An allocated, guarded tensor. `fill` is a distribution, an array or a scalar; without
        one the tensor is an output, and is poisoned."""
        require_text(layout=layout)
        extents, known, position = as_shape(shape), as_dtype(dtype), len(self._tensors)
        rng = generator(self._seed, self._test_id, position)
        if fill is None:
            if layout == "broadcast":
                raise UsageError("the broadcast layout is for inputs, so it needs a fill")
            contents = poison(extents, known)
        elif isinstance(fill, Distribution):
            contents = fill.sample(extents, known, rng)
        else:
            contents = convert(fill, known)
            if contents.ndim and contents.shape != extents:
                raise ShapeError(f"the fill has the shape {contents.shape}, not {extents}")
        tensor = GuardedTensor(
            np.broadcast_to(contents, extents),
            layout=layout,
            device=self._device,
            rng=rng,
            is_poison=fill is None,
            name=f"tensor{position}",
        )
        self._tensors[tensor] = f"tensor{position}"
        return tensor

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
            inputs = {name: each.host for each, name in self._tensors.items() if each.is_filled}
            raise ValidationError(comparison.explain("result", inputs))

    def verify(self) -> None:
        """Fails if a guard band is damaged, or an input has changed."""
        __tracebackhide__ = True
        problems = [line for tensor, name in self._tensors.items() for line in tensor.damage(name)]
        if problems:
            raise ValidationError("\n".join(problems))
