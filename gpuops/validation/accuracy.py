"""Measures how far an operator's results are from the correctly rounded ones."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, ValidationError
from gpuops.harness.compare import compare
from gpuops.harness.data import Data
from gpuops.harness.run import GuardedRun, Output, RunResult, output_names
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, DType, bits
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.operator import Operator
from gpuops.opdef.reference import expectations
from gpuops.validation.case import Case
from gpuops.validation.case_space import CaseSpace
from gpuops.validation.data import datasets, every_value
from gpuops.validation.tiers import TIERS

BIN_BITS = 12  # errors are binned by this many leading bits of the first input

_SAMPLES = (4096, 16)  # from each kind of data
_CHUNK = 1 << 20
_MAX_THREADS = 8  # each holds a chunk and its temporaries, some 150 MB
_FLOAT32 = np.dtype(np.float32)


class Peak(NamedTuple):
    """The element with the greatest error: ULPs for a float, and plain steps otherwise."""

    error: float
    dtype: DType  # of the result
    inputs: Mapping[str, Array]
    attrs: Mapping[str, Any]


@dataclass(frozen=True)
class Accuracy:
    operator: Operator
    dtype: DType
    scope: str  # which inputs were tried, in words
    count: int
    peak: Peak
    share: float  # the most that any element used of its tolerance
    profile: Array  # the greatest error in each bin, or -1; all -1 unless it is elementwise
    failure: str = ""  # explains the first element past its tolerance

    def merged(self, other: "Accuracy") -> "Accuracy":
        return replace(
            self,
            count=self.count + other.count,
            peak=max(self.peak, other.peak, key=lambda peak: peak.error),
            share=max(self.share, other.share),
            profile=np.maximum(self.profile, other.profile),
            failure=self.failure or other.failure,
        )


class AccuracySweep:
    """The batches of inputs for one operator and dtype."""

    def __init__(self, operator: Operator, dtype: DType, exhaustive: bool = False) -> None:
        self.operator, self.dtype = operator, dtype
        self._space = CaseSpace(operator, TIERS["quick"])
        variations = self._space.variations(_SAMPLES)
        self._sets = [cases for cases in variations if cases[0].dtype == dtype]
        self._has_tables = isinstance(operator, Elementwise) and not operator.domain_only
        self.is_exhaustive = exhaustive and self._has_tables and dtype == _FLOAT32
        if not self._sets:
            raise UsageError(f"{operator.name} declares nothing to try for {dtype}")

    def __len__(self) -> int:
        return sum(len(cases) * len(self._data(cases[0])[1]) for cases in self._sets)

    def batches(self) -> Iterator[Case]:
        for variations in self._sets:
            for case, data in itertools.product(variations, self._data(variations[0])[1]):
                if data.label in ("every", "exhaustive"):
                    yield replace(case, data=data, shapes=((data.size or 0,),) * len(case.shapes))
                else:
                    yield self._space.holding(case, data, _SAMPLES)[0]

    @cached_property
    def _scope(self) -> str:
        scopes = [self._data(cases[0])[0] for cases in self._sets]
        return min(scopes, key=["samples", "each value", "all"].index)

    def _data(self, plain: Case) -> tuple[str, list[Data]]:
        dtypes, samples = plain.dtypes, datasets(plain.operator, plain.dtypes)
        if self._has_tables and (sweep := every_value(self.operator, dtypes)):
            return ("all", [sweep]) if sweep.is_complete else ("each value", [sweep, *samples])
        if self.is_exhaustive:
            draws = (partial(_float32_chunk, samples[0], dtypes, i) for i in range(2**32 // _CHUNK))
            chunks = [Data("exhaustive", draw, _CHUNK) for draw in draws]
            return ("all", chunks) if len(dtypes) == 1 else ("each value", [*samples, *chunks])
        return "samples", samples

    def run(self, device: Device, seed: int, advance: Callable[[], object] = int) -> Accuracy:
        """Kernels run in this thread. References, which take longer, run in others."""
        threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
        pending: deque[Future[Accuracy]] = deque()

        def judged() -> Iterator[Accuracy]:
            with ThreadPoolExecutor(threads) as pool:
                for case in self.batches():
                    for hosts in case.draws(seed):
                        pending.append(
                            pool.submit(self._judge, case, hosts, _run(case, hosts, device), device)
                        )
                        if len(pending) > threads:
                            yield pending.popleft().result()
                    advance()
                while pending:
                    yield pending.popleft().result()

        return reduce(Accuracy.merged, judged())

    def _judge(
        self, case: Case, hosts: Mapping[str, Array], result: RunResult, device: Device
    ) -> Accuracy:
        if result.damage:
            raise ValidationError(result.damage[0].message)
        outputs = result.outputs.values()
        inputs = list(hosts.values())
        expected = expectations(case.operator, case.op.attrs, inputs, device.capability)
        pairs = [pair for pair in zip(outputs, expected, strict=True) if pair[0].values.size]
        return reduce(Accuracy.merged, (self._judge_output(case, hosts, *pair) for pair in pairs))

    def _judge_output(
        self, case: Case, hosts: Mapping[str, Array], output: Output, expected: Expectation
    ) -> Accuracy:
        actual = output.values
        comparison = compare(actual, expected, output.poison)
        errors, profile = _errors(actual, expected), np.full(1 << BIN_BITS, -1.0)
        index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        sources = comparison.sources(index, hosts, self.operator.inputs_at)
        peak = Peak(
            float(errors[index]),
            actual.dtype,
            {name: np.array(hosts[name][at]) for name, at in sources.items()},
            case.given_attrs,
        )
        first = next(hosts[own.name] for own in case.operator.inputs if not own.dtypes)
        if isinstance(self.operator, Elementwise) and first.shape == errors.shape:
            bins, is_off = bin_of(first), errors > 0
            profile[bins] = 0
            np.maximum.at(profile, bins[is_off], errors[is_off])
        failure = "" if comparison.ok else comparison.explain("out", hosts, self.operator.inputs_at)
        share = comparison.worst.share if comparison.worst else 0
        return Accuracy(
            self.operator, self.dtype, self._scope, actual.size, peak, share, profile, failure
        )


def _run(case: Case, hosts: Mapping[str, Array], device: Device) -> RunResult:
    """Unsanitized, since `validate` runs the same kernels so, and a sweep is long."""
    run = GuardedRun(device)
    for name, values in hosts.items():
        run.add_input(name, values)
    for name, spec in zip(output_names(len(case.output_specs)), case.output_specs, strict=True):
        run.add_output(name, spec, unlike=hosts.values())
    tensors = [*run.inputs.values()], [*run.outputs.values()]
    return run.launch(lambda: case.configure(*tensors).run(), sanitize=False)


def bin_of(values: Array) -> Array:
    return np.asarray(bits(values) >> max(8 * values.itemsize - BIN_BITS, 0), np.intp)


def bin_values(dtype: DType) -> Array:
    """A value from the middle of each bin."""
    dropped = max(8 * dtype.itemsize - BIN_BITS, 0)
    starts = np.arange(1 << BIN_BITS, dtype=np.uint64) << np.uint64(dropped)
    return (starts | np.uint64(1 << dropped >> 1)).astype(f"u{dtype.itemsize}").view(dtype)


def _errors(actual: Array, expected: Expectation) -> Array:
    """A wrong NaN or infinity is an infinite error. The tolerance judges the sign of zero."""
    errors = np.zeros(actual.shape)
    differing = np.flatnonzero(bits(actual) != bits(expected.values))
    got, wanted = (values.reshape(-1)[differing] for values in (actual, expected.values))
    found = Tolerance(signed_zero=False).measure(got, wanted).error
    errors.reshape(-1)[differing] = np.where(expected.excuses(got, differing), 1, found)
    return errors


def _float32_chunk(
    usual: Data, dtypes: tuple[DType, ...], number: int, _: object, shapes: Any
) -> list[Array]:
    """Multiplying by an odd number permutes the patterns, so each input has its own order."""
    patterns = np.arange(number * _CHUNK, (number + 1) * _CHUNK, dtype=np.uint32)
    odd = (pow(0x9E3779B1, position, 2**32) for position in range(len(dtypes)))
    inputs = [(patterns * np.uint32(factor)).view(_FLOAT32) for factor in odd]
    if set(dtypes) == {_FLOAT32}:
        return inputs
    masks = usual.draw(partial(generator, number), shapes)
    return [
        x if dtype == _FLOAT32 else mask
        for x, mask, dtype in zip(inputs, masks, dtypes, strict=True)
    ]
