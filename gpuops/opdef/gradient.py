"""Gradients, as operators declare them and as plans run them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.engines.elementwise import bind_zeros
from gpuops.errors import DTypeError, ShapeError, UsageError


@dataclass(frozen=True)
class NoGradient:
    """Says why an input, or a whole operator, has no gradient."""

    reason: str

    def __post_init__(self) -> None:
        if not (isinstance(self.reason, str) and self.reason.strip()):
            raise UsageError(f"NoGradient needs a reason in words, not {self.reason!r}")


@dataclass(frozen=True, eq=False)
class Gradient:
    """For one input. It is planned like an operator of the inputs and then each output's `dout`."""

    name: str
    strided: bool
    input_count: int
    position: int
    launch: Callable[..., object]
    in_place = False

    def infer(
        self, specs: Sequence[TensorSpec], attrs: Mapping[str, Any]
    ) -> tuple[TensorSpec, ...]:
        return (specs[self.position],)

    def prepare(self, /, *tensors: Tensor, **attrs: Any) -> Callable[[], object]:
        *douts, target = tensors[self.input_count :]
        if not any(dout.size for dout in douts):  # no result depends on the input
            return bind_zeros(target)
        return partial(self.launch, *tensors, **attrs)


def check_douts(name: str, douts: Sequence[Any], outputs: Sequence[TensorSpec]) -> None:
    if len(douts) != len(outputs):
        raise UsageError(f"{name} has {len(outputs)} outputs, but dout holds {len(douts)}")
    for dout, spec in zip(douts, outputs, strict=True):
        if dout.shape != spec.shape:
            raise ShapeError(
                f"{name}: dout must have the output's shape {spec.shape}, not {dout.shape}"
            )
        if dout.dtype != spec.dtype:
            raise DTypeError(f"{name}: dout must be {spec.dtype} like the output, not {dout.dtype}")
