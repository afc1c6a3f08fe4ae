"""Probes sizes at which a 32-bit index or a grid runs out.

On the CPU the tensors are mapped lazily and only some blocks run. On a GPU all of them do. Either
way the inputs are zeros but for a few windows, and only those are judged.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuops.core.engine import bind_zeros
from gpuops.core.kernel import recording
from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.devices.cpu import OutOfBudget, sampling_blocks
from gpuops.errors import DeviceError, KernelFault
from gpuops.numerics.dtypes import Array, bits, convert, is_float
from gpuops.validation.checking import verdict
from gpuops.validation.checking.launcher import Launcher, describe_exception
from gpuops.validation.checking.scenario import Scenario, Symptom
from gpuops.validation.checking.scenarios import modest_shapes
from gpuops.validation.checking.scratch import lending
from gpuops.validation.guarded import poison

_MAX_STEPS = 1 << 22
_MAX_WHOLE = 1 << 25  # elements that the CPU device runs in about a second
_WINDOW = 1 << 13  # elements
_EDGES = (1 << 31, 1 << 32)
# Unrun blocks can leave another waiting, or a value unset, so other faults prove nothing.
_TELLING = ("out-of-bounds", "race", "launch", "misaligned")


class Probe(NamedTuple):
    shape: Shape  # of every input

    @property
    def is_warning(self) -> bool:
        """Few tensors have 2^32 elements, and many kernels index with `unsigned`."""
        return math.prod(self.shape) > _EDGES[1]


def probes(launcher: Launcher) -> list[Probe]:
    contract = launcher.contract
    for position, dtype in enumerate(contract.dtypes):
        # An integer may be an index, and then 0 must be a valid one.
        is_bounded = isinstance(contract.domains[position], tuple)
        if (
            not is_float(dtype)
            and is_bounded
            and not contract.allows(position, np.zeros(1, dtype))[0]
        ):
            return []
    shapes: list[Shape] = []
    if contract.shapes == "rows":
        shapes = [(70_001, 3), *((edge // 1024 + 4099, 1024) for edge in _EDGES)]
    elif isinstance(contract.shapes, str):
        shapes = [(edge + (1 << 20) + 3,) for edge in _EDGES]
        if launcher.device.name == "cpu" and (threads := _most_threads(launcher, shapes[0])):
            shapes = [(threads + 1031,), *shapes]
    return [Probe(each) for each in shapes if math.prod(each) <= contract.max_elements]


def _most_threads(launcher: Launcher, shape: Shape) -> int | None:
    """Of a grid that is capped, if it is past the ordinary sizes but can still be run whole.

    Only a whole run can tell a loop over the rest from no loop.
    """
    shapes = _output_shapes(launcher, shape)
    if shapes is None or math.prod(shape) > launcher.contract.max_elements:
        return None
    with suppress(Exception), recording() as kernels:  # the probe of this size will report it
        with sampling_blocks(lambda _: [], _MAX_STEPS), lending(launcher.device):
            launcher.call(*_allocate(launcher, shape, shapes, needs_zeros=False))
        threads = max(math.prod(each.grid + each.block) for each in kernels)
        return threads if 1 << 20 < threads < _MAX_WHOLE - 1031 else None
    return None


def run_probe(launcher: Launcher, probe: Probe) -> Symptom | None:
    """None also where the launcher refuses the size, or the device has no room or time for it."""
    shapes = _output_shapes(launcher, probe.shape)
    if shapes is None:
        return None
    on_cpu = launcher.device.name == "cpu"
    is_sampled = on_cpu and (len(probe.shape) > 1 or probe.shape[0] > _MAX_WHOLE)
    blocks = partial(_blocks, math.prod(probe.shape))
    try:
        inputs, outputs = _allocate(launcher, probe.shape, shapes, needs_zeros=not on_cpu)
        windows = [_Window(launcher, inputs, outputs, each) for each in _windows(launcher, probe)]
        with (
            sampling_blocks(blocks, _MAX_STEPS) if is_sampled else nullcontext(),
            lending(launcher.device),
            recording() as kernels,
        ):
            launcher.call(inputs, outputs, sanitize=is_sampled)
    except (OverflowError, OutOfBudget, MemoryError):
        return None
    except DeviceError as error:
        if isinstance(error.__cause__, MemoryError) or on_cpu:
            return None
        raise
    except KernelFault as fault:
        is_telling = fault.kind in _TELLING or not is_sampled
        return Symptom(fault.kind, str(fault), fault.cause) if is_telling else None
    except Exception as error:
        return describe_exception(error)

    # One kernel's unrun blocks spoil the next one's input, and leave sums half made.
    if is_sampled and (len(kernels) != 1 or launcher.contract.output_init is not None):
        return None
    if windows and is_sampled and not any(each.changed().any() for each in windows):
        return Symptom("unwritten", "The first and the last blocks write nothing near either end.")
    return next(filter(None, (each.judge(is_sampled) for each in windows)), None)


def _output_shapes(launcher: Launcher, shape: Shape) -> list[Shape] | None:
    """The reference cannot be asked, so each extent is followed from two small cases."""
    oracle, count = launcher.oracle, len(launcher.contract.dtypes)
    small, larger = (
        oracle.attempt(oracle.samples([(length, *shape[1:])] * count)) for length in (5, 7)
    )
    if small is None or larger is None:
        return None
    shapes = []
    for a, b in zip(small, larger, strict=True):
        pairs = list(zip(a.shape, b.shape, strict=False))
        if a.ndim != b.ndim or any(x != y and (x, y) != (5, 7) for x, y in pairs):
            return None
        shapes.append(tuple(x if x == y else shape[0] for x, y in pairs))
    return shapes if max(map(math.prod, shapes)) <= 2 * math.prod(shape) else None


def _allocate(
    launcher: Launcher, shape: Shape, output_shapes: Sequence[Shape], needs_zeros: bool
) -> tuple[list[Tensor], list[Tensor]]:
    contract = launcher.contract
    inputs = [Tensor(shape, each, device=launcher.device) for each in contract.dtypes]
    outputs = [
        Tensor(*each, device=launcher.device)
        for each in zip(output_shapes, launcher.oracle.dtypes, strict=True)
    ]
    outputs[: len(contract.updates)] = [inputs[position] for position in contract.updates]
    for tensor, name in zip(
        [*outputs, *inputs], [*launcher.output_names, *contract.names], strict=True
    ):
        tensor.allocate()._memory.label(name)
        if needs_zeros and tensor.size:
            bind_zeros(tensor)()
    return inputs, outputs


def _windows(launcher: Launcher, probe: Probe) -> Iterator[slice]:
    """Along the first axis: at both ends, and where the count of elements passes each edge."""
    if not (
        launcher.oracle.is_separable
        and len(modest_shapes(launcher.contract)[0]) == len(probe.shape)
    ):
        return
    length, row = probe.shape[0], math.prod(probe.shape[1:])
    reach = max(_WINDOW // row, 4)
    yield from (slice(0, reach), slice(length - reach, length))
    for edge in _EDGES:
        if (middle := edge // row) < length:
            yield slice(middle - reach, middle + reach)


def _blocks(size: int, count: int) -> list[int]:
    shares = [0, 1, *(edge / size for edge in _EDGES if edge < size)]
    near = (int(share * count) + step for share in shares for step in (-2, -1, 0, 1))
    return sorted({each for each in near if 0 <= each < count})


class _Window:
    """A run of slices along the first axis, filled with ordinary values."""

    def __init__(
        self, launcher: Launcher, inputs: Sequence[Tensor], outputs: Sequence[Tensor], part: slice
    ) -> None:
        self._launcher, self._part, contract, oracle = (
            launcher,
            part,
            launcher.contract,
            launcher.oracle,
        )
        views = [_view(each, part) for each in inputs]
        self._inputs = oracle.samples([each.shape for each in views], key=part.start)
        self._outputs = [_view(each, part) for each in outputs]
        self._exact = oracle.exact(self._inputs)
        self._expected = oracle.rounded(self._exact)
        for output, expected in zip(self._outputs, self._expected, strict=True):
            start = contract.output_init
            output.set(
                poison(output.shape, output.dtype, expected)
                if start is None
                else convert(start, output.dtype)
            )
        for view, values in zip(views, self._inputs, strict=True):
            view.set(values)
        self._before = [each.get() for each in self._outputs]

    def changed(self, output: int = 0) -> Array:
        return np.asarray(bits(self._outputs[output].get()) != bits(self._before[output]))

    def judge(self, is_sampled: bool) -> Symptom | None:
        """Blocks that did not run leave their elements as they were."""
        launcher, oracle = self._launcher, self._launcher.oracle
        for position, name in enumerate(launcher.output_names):
            actual, expected = self._outputs[position].get(), self._expected[position]
            if is_sampled:
                actual = np.where(self.changed(position), actual, expected)
            result = verdict.Result(name, position, actual, expected, self._exact[position], None)
            judged = verdict.Verdict(
                launcher.contract, oracle, Scenario(tuple(self._inputs)), result
            )
            for symptom in judged.symptoms():
                # A slight error is the formula's, and not the index's.
                if symptom.kind in (verdict.NOT_FINITE, verdict.WRONG_VALUE) and not symptom.cause:
                    start = f"Counting from index {self._part.start:,} of the first axis, "
                    return symptom._replace(details=start + symptom.details)
        return None


def _view(tensor: Tensor, part: slice) -> Tensor:
    view = Tensor((part.stop - part.start, *tensor.shape[1:]), tensor.dtype, device=tensor.device)
    view._place(tensor._memory, part.start * tensor.strides[0], tensor.strides)
    return view
