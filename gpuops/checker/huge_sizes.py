"""Probes sizes at which a 32-bit index or a grid runs out.

On the CPU the tensors are mapped lazily and only some blocks run. On a GPU all of them do. Either
way the inputs are zeros but for a few windows, and only those are judged.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuops.checker.ledger import LeftOut
from gpuops.checker.options import CheckOptions
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.checker.subject import Subject, describe_exception
from gpuops.checker.symptoms import NOT_FINITE, WRONG_VALUE
from gpuops.core.kernel import recording
from gpuops.core.spec import Shape
from gpuops.emulator.options import OutOfBudget, Sample
from gpuops.errors import CompileError, DeviceError, KernelFault, OutOfMemory
from gpuops.harness.large import Enlarged, by_window
from gpuops.harness.run import GuardedRun, RunResult
from gpuops.harness.shapes import INDEX_EDGES, Point
from gpuops.numerics.dtypes import Array, DType, bits, is_float

_MAX_STEPS = 1 << 22
_MAX_WHOLE = 1 << 25  # elements that the CPU device runs in about a second
_WINDOW = 1 << 13  # elements
# Unrun blocks can leave another waiting, or a value unset, so other faults prove nothing.
_TELLING = ("out-of-bounds", "race", "launch", "misaligned")


class Probe(NamedTuple):
    shape: Shape  # of every input; for a signature, of its largest tensor
    point: Point | None = None
    is_whole: bool = False  # every block runs, for a signature

    @property
    def is_warning(self) -> bool:
        """Few tensors have 2^32 elements, and many kernels index with `unsigned`."""
        return math.prod(self.shape) > INDEX_EDGES[1]


class Window(NamedTuple):
    """A run of slices along the first axis, filled with ordinary values."""

    rows: slice
    inputs: list[Array]
    exact: list[Array]


def probes(subject: Subject) -> list[Probe]:
    shapes, on_cpu = subject.options.space.huge(), subject.device.is_cpu
    if shapes and len(shapes[0]) == 1 and on_cpu and (threads := _most_threads(subject, shapes[0])):
        shapes = [(threads + 1031,), *shapes]
    return list(map(Probe, shapes))


def _most_threads(subject: Subject, shape: Shape) -> int | None:
    """Of a grid that is capped, if it is past the ordinary sizes but can still be run whole.

    Only a whole run can tell a grid-stride loop from no loop.
    """
    # The probe of this size will report whatever goes wrong.
    with suppress(Exception, SystemExit), recording() as kernels:
        if _allows_zeros(subject.options) and (outputs := _output_shapes(subject, shape)):
            no_block = Sample(lambda _: [], _MAX_STEPS)
            subject.launch(*_place(subject, shape, outputs, []), sample=no_block)
        threads = max(math.prod(kernel.grid + kernel.block) for kernel in kernels)
        return threads if 1 << 20 < threads < _MAX_WHOLE - 1031 else None
    return None


def run_probe(subject: Subject, probe: Probe) -> Symptom | LeftOut | None:
    if not _allows_zeros(subject.options):
        return LeftOut("a huge input is mostly zeros, and a domain has none", is_a_limit=True)
    if not (outputs := _output_shapes(subject, probe.shape)):
        return LeftOut("the output's shape there cannot be told from small cases", is_a_limit=True)
    on_cpu = subject.device.is_cpu
    is_sampled = on_cpu and (len(probe.shape) > 1 or probe.shape[0] > _MAX_WHOLE)
    sample = (
        Sample(partial(blocks_near_the_edges, math.prod(probe.shape)), _MAX_STEPS)
        if is_sampled
        else None
    )
    windows = list(_windows(subject, probe.shape))
    found = launch_probe(subject, partial(_place, subject, probe.shape, outputs, windows), sample)
    if not isinstance(found, RunResult):
        return found
    return next(wrong_values(subject, windows, found, is_sampled), None) if windows else None


def launch_probe(
    subject: Subject, place: Callable[[], tuple[GuardedRun, Scenario]], sample: Sample | None
) -> RunResult | Symptom | LeftOut | None:
    """None if it ran, but its values mean nothing."""
    on_cpu, is_sampled = subject.device.is_cpu, sample is not None
    try:
        run, scenario = place()
        with recording() as kernels:
            result = subject.launch(run, scenario, reads=False, sanitize=is_sampled, sample=sample)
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
            return Symptom.of_fault(fault)
        return LeftOut("its blocks need those that the CPU device leaves out", fault.kind)
    except (Exception, SystemExit) as error:
        return describe_exception(error)

    # One kernel's unrun blocks spoil the next one's input, and leave sums half made.
    is_spoilt = is_sampled and (len(kernels) != 1 or subject.options.output_init is not None)
    return None if is_spoilt else result


def _allows_zeros(options: CheckOptions) -> bool:
    """An integer may be an index, and then 0 must be a valid one."""
    return all(
        is_float(dtype) or not isinstance(domain, tuple) or domain[0] <= 0 <= domain[1]
        for dtype, domain in zip(options.dtypes, options.domains, strict=True)
    )


def _output_shapes(subject: Subject, shape: Shape) -> list[Shape] | None:
    """The reference cannot be asked, so each extent is followed from two small cases."""
    reference, count = subject.reference, len(subject.options.dtypes)
    small, larger = (
        reference.attempt(reference.samples([(length, *shape[1:])] * count)) for length in (5, 7)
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


def _windows(subject: Subject, shape: Shape) -> Iterator[Window]:
    """At both ends, and where the count of elements passes each edge."""
    reference, (length, *row) = subject.reference, shape
    if not (reference.is_separable and len(subject.options.modest_shapes[0]) == len(shape)):
        return
    reach = max(_WINDOW // math.prod(row), 4)
    middles = [edge // math.prod(row) for edge in INDEX_EDGES]
    around = [(middle - reach, middle + reach) for middle in middles if middle < length]
    for start, stop in [(0, reach), (length - reach, length), *around]:
        inputs = reference.samples([(stop - start, *row)] * len(subject.options.dtypes), key=start)
        yield Window(slice(start, stop), inputs, reference.exact(inputs))


def _place(
    subject: Subject, shape: Shape, outputs: Sequence[Shape], windows: Sequence[Window]
) -> tuple[GuardedRun, Scenario]:
    def joined(parts: list[list[Array]], dtypes: Sequence[DType]) -> list[Array]:
        nothing = [[np.empty(0, dtype) for dtype in dtypes]]
        return list(map(np.concatenate, zip(*parts or nothing, strict=True)))

    reference, rows = subject.reference, [window.rows for window in windows]
    inputs = joined([window.inputs for window in windows], subject.options.dtypes)
    expected = joined([reference.rounded(window.exact) for window in windows], reference.dtypes)
    large = [Enlarged(whole, rows) for whole in (*[shape] * len(inputs), *outputs)]
    scenario = Scenario(tuple(inputs))
    return subject.place(scenario, expected, large), scenario


def blocks_near_the_edges(size: int, count: int) -> list[int]:
    shares = [0, 1, *(edge / size for edge in INDEX_EDGES if edge < size)]
    near = (int(share * count) + step for share in shares for step in (-2, -1, 0, 1))
    return sorted({block for block in near if 0 <= block < count})


def wrong_values(
    subject: Subject, windows: Sequence[Window], result: RunResult, is_sampled: bool
) -> Iterator[Symptom]:
    rows, outputs = [window.rows for window in windows], list(result.outputs.values())
    # In place, a signature's kernel may rightly leave most of a tensor alone.
    is_due = is_sampled and (not subject.options.sized or outputs[0].poison is not None)
    if is_due and np.array_equal(bits(outputs[0].values), bits(outputs[0].start)):
        yield Symptom("unwritten", "The first and the last blocks write nothing near either end.")
    for number, (window, inputs, exact) in enumerate(windows):
        actual = [by_window(output.values, rows)[number] for output in outputs]
        expected = subject.reference.rounded(exact)
        for i, output in enumerate(outputs) if is_sampled else ():
            has_run = bits(actual[i]) != bits(by_window(output.start, rows)[number])
            actual[i] = np.where(has_run, actual[i], expected[i])
        for judge in subject.judges(Scenario(tuple(inputs)), actual, exact, expected):
            for symptom in judge.symptoms():
                # A slight error is the formula's, and not the index's.
                if symptom.kind in (NOT_FINITE, WRONG_VALUE) and not symptom.cause:
                    origin = f"Counting from index {window.start:,} of the first axis, "
                    yield symptom._replace(details=origin + symptom.details)
