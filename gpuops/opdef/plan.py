"""An operator fixed to its tensors, with the host's work done once."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuops.core.immediate import Immediate
from gpuops.core.kernel import BoundKernel, InTurn, Step
from gpuops.core.strides import may_overlap_itself, span
from gpuops.core.tensor import Tensor, common_device
from gpuops.engines.elementwise import bind_copy
from gpuops.errors import DTypeError, ShapeError, StateError, UsageError
from gpuops.opdef.gradient import Gradient
from gpuops.opdef.operator import Operator


class Plan:
    """What `configure` returns. Its tensors must be allocated, and not resized, before `run`."""

    def __init__(
        self,
        operator: Operator | Gradient,
        attrs: Mapping[str, Any],
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor] | None,
    ) -> None:
        self._operator = operator
        specs = operator.infer([tensor.spec for tensor in inputs], attrs)
        self._device = common_device([*inputs, *(outputs or ())])
        if outputs is None:
            outputs = [Tensor(spec.shape or (), spec.dtype, device=self._device) for spec in specs]
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        check_outputs(operator.name, self.outputs, specs)
        self._check_outputs_are_distinct()

        self._configured_shapes = [(tensor, tensor.shape) for tensor in (*inputs, *outputs)]
        self._temporaries: list[Tensor] = []
        self._steps = self._prepare(attrs) if any(tensor.size for tensor in outputs) else []
        self._launches: list[Step] | None = None

    def run(self) -> None:
        """Launches the operator. On a GPU it returns without waiting."""
        for launch in self._launches or self._get_ready():
            launch()

    def _get_ready(self) -> list[Step]:
        name = self._operator.name
        for tensor, shape in self._configured_shapes:
            if tensor.shape != shape:
                raise StateError(
                    f"{name}: {tensor!r} was resized from {shape}; call configure() again"
                )
            if tensor.is_resizable:
                raise StateError(f"{name}: {tensor!r} is not allocated; call allocate() first")
        for tensor in self._temporaries:
            tensor.allocate()
        for tensor in self.outputs:
            tensor.note_written()
        # For good, since an allocated tensor never changes.
        self._launches = [s.direct() if isinstance(s, BoundKernel) else s for s in self._steps]
        return self._launches

    def _prepare(self, attrs: Mapping[str, Any]) -> list[Step]:
        """The launch, with copies around it for each tensor that the kernel cannot take as is."""
        inputs = [x if self._suits(x) else self._temporary(x) for x in self.inputs]
        outputs = [
            out if self._suits(out) and self._is_safe(out, inputs) else self._temporary(out)
            for out in self.outputs
        ]
        launch = self._operator.prepare(*inputs, *outputs, **attrs)
        return [*_copies(self.inputs, inputs), launch, *_copies(outputs, self.outputs)]

    def _suits(self, tensor: Tensor) -> bool:
        return self._operator.strided or tensor.is_contiguous

    def _is_safe(self, output: Tensor, inputs: Sequence[Tensor]) -> bool:
        return all(
            not _may_overlap(output, x) or (self._operator.in_place and _coincide(output, x))
            for x in inputs
        )

    def _temporary(self, tensor: Tensor) -> Tensor:
        self._temporaries.append(Tensor(tensor.shape, tensor.dtype, device=self._device))
        return self._temporaries[-1]

    def _check_outputs_are_distinct(self) -> None:
        name = self._operator.name
        for position, output in enumerate(self.outputs):
            if may_overlap_itself(output.shape, output.strides):
                raise ShapeError(
                    f"{name}: out has the strides {output.strides}, so its elements may overlap"
                )
            if any(_may_overlap(output, other) for other in self.outputs[:position]):
                raise ShapeError(f"{name}: the outputs must not overlap")


def only_kernels(plan: Plan) -> tuple[list[BoundKernel], list[Tensor]]:
    """The launches and their scratch space, if the plan copies nothing and does nothing else."""
    whole = InTurn(plan._steps, ())
    kernels = [step for step in whole.steps if isinstance(step, BoundKernel)]
    is_plain = len(kernels) == len(whole.steps) and not plan._temporaries
    return (kernels, whole.scratch) if is_plain else ([], [])


def check_outputs(name: str, outputs: Sequence[Any], specs: Sequence[Any]) -> None:
    """Both hold things with a `shape` and a `dtype`."""
    if len(outputs) != len(specs):
        raise UsageError(f"{name} has {len(specs)} outputs, but out holds {len(outputs)}")
    for output, spec in zip(outputs, specs, strict=True):
        if output.shape != spec.shape:
            raise ShapeError(f"{name}: out must have the shape {spec.shape}, not {output.shape}")
        if output.dtype != spec.dtype:
            raise DTypeError(f"{name}: out must be {spec.dtype}, not {output.dtype}")


def _copies(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> list[Step]:
    pairs = zip(sources, targets, strict=True)
    return [
        bind_copy(source, target)
        for source, target in pairs
        if source is not target and source.size
    ]


def _may_overlap(a: Tensor, b: Tensor) -> bool:
    if isinstance(a, Immediate) or isinstance(b, Immediate):
        return False
    if a.is_resizable or b.is_resizable:
        return a is b  # memory that is yet to be allocated will be fresh
    (a_start, a_stop), (b_start, b_stop) = (
        [tensor.address + end for end in span(tensor.shape, tensor.strides, tensor.dtype.itemsize)]
        for tensor in (a, b)
    )
    return max(a_start, b_start) < min(a_stop, b_stop)


def _coincide(a: Tensor, b: Tensor) -> bool:
    same_layout = (a.shape, a.strides, a.dtype.itemsize) == (b.shape, b.strides, b.dtype.itemsize)
    return a is b or (same_layout and a.address == b.address)
