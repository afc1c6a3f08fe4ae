"""Probes sizes at which a 32-bit index or a grid runs out.

On the CPU the tensors are mapped lazily and only some blocks run. On a GPU all of them do. Either
way the inputs are zeros but for a few windows, and only those are judged.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuops.core.engine import bind_zeros
from gpuops.core.kernel import recording
from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.emulator.options import OutOfBudget, Sample
from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory
from gpuops.numerics.dtypes import Array, bits, convert, is_float
from gpuops.validation.checking import verdict
from gpuops.validation.checking.contract import Contract
from gpuops.validation.checking.launcher import Launcher, describe_exception
from gpuops.validation.checking.ledger import LeftOut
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
    shapes: list[Shape] = []
    if contract.shapes == "rows":
        shapes = [(70_001, 3), *((edge // 1024 + 4099, 1024) for edge in _EDGES)]
    elif isinstance(contract.shapes, str):
        shapes = [(edge + (1 << 20) + 3,) for edge in _EDGES]
        if launcher.device.name == "cpu" and (threads := _most_threads(launcher, shapes[0])):
            shapes = [(threads + 1031,), *shapes]
    return [Probe(each) for each in shapes if math.prod(each) <= contract.max_elements]


def _allows_zeros(contract: Contract) -> bool:
    """An integer may be an index, and then 0 must be a valid one."""
    return all(
        is_float(dtype) or not isinstance(domain, tuple) or domain[0] <= 0 <= domain[1]
        for dtype, domain in zip(contract.dtypes, contract.domains, strict=True)
    )


def _most_threads(launcher: Launcher, shape: Shape) -> int | None:
    """Of a grid that is capped, if it is past the ordinary sizes but can still be run whole.

    Only a whole run can tell a loop over the rest from no loop.
    """
    contract, shapes = launcher.contract, _output_shapes(launcher, shape)
    if shapes is None or math.prod(shape) > contract.max_elements or not _allows_zeros(contract):
        return None
    # The probe of this size will report whatever goes wrong.
    with suppress(Exception, SystemExit), recording() as kernels, lending(launcher.device):
        tensors = _allocate(launcher, shape, shapes, needs_zeros=False)
        launcher.call(*tensors, sample=Sample(lambda _: [], _MAX_STEPS))
        threads = max(math.prod(each.grid + each.block) for each in kernels)
        return threads if 1 << 20 < threads < _MAX_WHOLE - 1031 else None
    return None


def run_probe(launcher: Launcher, probe: Probe) -> Symptom | LeftOut | None:
    if not _allows_zeros(launcher.contract):
        return LeftOut("a huge input is mostly zeros, and a domain has none", is_a_limit=True)
    if (shapes := _output_shapes(launcher, probe.shape)) is None:
        return LeftOut("the output's shape there cannot be told from small cases", is_a_limit=True)
    on_cpu = launcher.device.name == "cpu"
    is_sampled = on_cpu and (len(probe.shape) > 1 or probe.shape[0] > _MAX_WHOLE)
    sample = Sample(partial(_blocks, math.prod(probe.shape)), _MAX_STEPS) if is_sampled else None
    try:
        inputs, outputs = _allocate(launcher, probe.shape, shapes, needs_zeros=not on_cpu)
        windows = [_Window(launcher, inputs, outputs, each) for each in _windows(launcher, probe)]
        with lending(launcher.device), recording() as kernels:
            launcher.call(inputs, outputs, sanitize=is_sampled, sample=sample)
    except (OverflowError, OutOfMemory, MemoryError) as error:
        return LeftOut.by(error)
    except OutOfBudget as error:
        return LeftOut("a few blocks of it take too long on the CPU device", str(error))
    except (CompileError, DeviceError) as error:
        if isinstance(error, CompileError) or not on_cpu:
            raise
        return LeftOut("the CPU device cannot run it", str(error).partition("\n")[0])
    except KernelFault as fault:
        if fault.kind in _TELLING or not is_sampled:
            return Symptom(fault.kind, str(fault), fault.cause)
        return LeftOut("its blocks need those that the CPU device leaves out", fault.kind)
    except (Exception, SystemExit) as error:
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
