"""The caller's reference, and what can be learnt about it by calling it."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpuops.checker.operations import Operations, watch
from gpuops.checker.options import MAX_CASE_ELEMENTS, CheckOptions
from gpuops.checker.scenario import Scenario, draw
from gpuops.checker.values import MASKS, ORDINARY, ValueKind
from gpuops.core.spec import Shape
from gpuops.errors import DTypeError, UsageError, brief
from gpuops.harness.shapes import Point, Shapes
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import E4M3, Array, DType, as_dtype, is_float, is_float8, widen
from gpuops.numerics.reference import call_wide, round_once
from gpuops.signatures.space import describe

_SELECTION_SAMPLES = 6


class Answer(NamedTuple):
    """For each output."""

    exact: list[Array]
    expected: list[Array]  # rounded once
    unspecified: list[Array | None]  # the mask of a masked array


class Reference:
    def __init__(self, function: Callable[..., Any], options: CheckOptions) -> None:
        self._function, self._options, self._shapes = function, options, options.modest_shapes
        self.elements_seen = 0
        for shapes in options.space.sweep():
            self._refuse_a_vast_result(shapes)
        self.dtypes = self._output_dtypes(self.exact(self.sample().inputs))

    def under(self, options: CheckOptions) -> "Reference":
        return Reference(self._function, options)

    def _refuse_a_vast_result(self, shapes: Shapes) -> None:
        """Small inputs may broadcast to a vast result. A miniature of them shows if they do."""
        if math.prod(whole := _broadcast(shapes) or ()) > MAX_CASE_ELEMENTS:
            small = _miniature(shapes)
            ones = map(np.ones, small, self._options.dtypes)
            if any(result.shape == _broadcast(small) for result in self.attempt([*ones]) or ()):
                raise UsageError(
                    f"a case holds at most {MAX_CASE_ELEMENTS:,} elements, but the shapes "
                    f"{', '.join(map(str, shapes))} broadcast to a result of {whole}"
                )

    def sample(self, key: int = 0, kind: ValueKind = ORDINARY) -> Scenario:
        """At a modest size."""
        streams = partial(generator, key, "oracle")
        return draw(self._options, self._shapes, self._options.modest_point, streams, kind)

    def samples(
        self, shapes: Sequence[Shape], key: int = 0, point: Point | None = None
    ) -> list[Array]:
        streams = partial(generator, key, "oracle")
        return list(draw(self._options, tuple(shapes), point or {}, streams).inputs)

    def answer(self, scenario: Scenario) -> Answer:
        masks: list[Array | None] = []
        exact = self.exact(scenario.inputs, masks=masks)
        expected = self.rounded(exact)
        if space := self._options.sized:
            for output, result in zip(space.signature.outputs, exact, strict=True):
                if result.shape != (shape := output.shape(scenario.point)):
                    raise UsageError(
                        f"the reference gives the shape {result.shape} for {output}, which should "
                        f"be {shape}" + f" at {describe(scenario.point)}" * bool(scenario.point)
                    )
        return Answer(exact, expected, masks)

    def exact(
        self, inputs: Sequence[Array], wide: Any = np.float64, masks: list[Any] | None = None
    ) -> list[Array]:
        """One unrounded result for each output. `masks` is given an entry for each."""

        def unmasked(*arguments: Array) -> tuple[Any, ...]:
            given = self._call(*arguments)
            results = given if isinstance(given, tuple) else (given,)
            for y in results if masks is not None else ():
                masks.append(np.ma.getmaskarray(y) if np.ma.isMaskedArray(y) else None)  # type: ignore[union-attr]
            return tuple(y.filled(0) if np.ma.isMaskedArray(y) else y for y in results)

        self.elements_seen += sum(x.size for x in inputs)
        try:
            with warnings.catch_warnings():  # such as NumPy's, of a mean of nothing
                if self._options.sized:
                    warnings.simplefilter("ignore", RuntimeWarning)
                results = call_wide(unmasked, inputs, wide)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            shapes = ", ".join(f"{x.dtype} {x.shape}" for x in inputs)
            remedy = "where" if self._options.sized else "domain= or shapes="
            raise UsageError(
                f"the reference raised {type(error).__name__} for {shapes}: {error}. "
                f"If it takes only some inputs, give {remedy}"
            ) from error
        if not results or not all(r.dtype.kind in "biu" or is_float(r.dtype) for r in results):
            given = brief(results[0].tolist() if len(results) == 1 else results)
            raise UsageError(f"the reference must give real arrays, not {given}")
        return [_from_float8(y, inputs) if is_float8(y.dtype) else y for y in results]

    def _call(self, *arguments: Array) -> Any:
        scalars = self._options.scalars
        return self._function(*(x.item() if i in scalars else x for i, x in enumerate(arguments)))

    def operations(self, inputs: Sequence[Array]) -> Operations:
        return watch(self._call, inputs, getattr(self._function, "watched", nullcontext))

    def attempt(self, inputs: Sequence[Array], wide: Any = np.float64) -> list[Array] | None:
        try:
            return self.exact(inputs, wide)
        except UsageError:
            return None

    def rounded(self, results: Sequence[Array]) -> list[Array]:
        if len(results) != len(self.dtypes):
            raise UsageError("the reference must always give the same number of outputs")
        try:
            return list(map(round_once, results, self.dtypes))
        except DTypeError as error:
            raise UsageError(f"the reference's result does not fit its output: {error}") from None

    def _output_dtypes(self, results: Sequence[Array]) -> list[DType]:
        options = self._options
        if options.sized and len(results) != len(options.sized.signature.outputs):
            raise UsageError(
                f"the signature has {len(options.sized.signature.outputs)} output(s), but the "
                f"reference gives {len(results)}. Several are given as a tuple"
            )
        floating = next(filter(is_float, options.dtypes), np.dtype(np.float32))
        dtypes = [floating if is_float(y.dtype) else as_dtype(y.dtype) for y in results]
        if options.outputs:
            if len(options.outputs) not in (1, len(results)):
                raise UsageError(
                    f"output names {len(options.outputs)} dtypes, "
                    f"but the reference gives {len(results)} result(s)"
                )
            dtypes = list(options.outputs) * (len(results) // len(options.outputs))
        if len(options.updates) > len(results):
            raise UsageError("the reference must give a result for each input in updates")
        for output, position in options.updates.items():
            dtypes[output] = options.dtypes[position]
        return dtypes

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether mixing two sets of inputs, element by element, mixes their results alike."""
        shape, results = _broadcast(self._shapes), self.exact(self.sample().inputs)
        if shape is None or any(result.shape != shape for result in results):
            return False
        return all(self._mixes_alike(shape, key) for key in range(1, 7, 2))

    def _mixes_alike(self, shape: Shape, key: int) -> bool:
        first, second = (list(self.sample(seed).inputs) for seed in (key, key + 1))
        mask = generator(key, "mask").permutation(math.prod(shape)).reshape(shape) % 2 == 0
        mixed = first.copy()
        for i in self._options.scalars:
            second[i] = first[i]
        for i in self._options.tensors:
            mixed[i] = np.where(mask, first[i], second[i])
        found = [self.attempt(inputs) or [] for inputs in (first, second, mixed)]
        if not all(found) or {result.shape for results in found for result in results} != {shape}:
            return False
        return all(_agree(np.where(mask, a, b), both) for a, b, both in zip(*found, strict=True))

    @cached_property
    def selects(self) -> list[bool]:
        """For each output, whether it holds only values of the inputs, and perhaps zeros."""
        samples = [self.sample(key).inputs for key in range(_SELECTION_SAMPLES)]
        # A sum of one term is that term, and a weighted mean of one is too, but for its roundings.
        if sum(x.size for x in samples[0]) < 2 * len(samples[0]):
            return [False] * len(self.dtypes)
        found = [True] * len(self.dtypes)
        for inputs in samples:
            results = self.attempt(inputs) or ()
            for position, y in enumerate(results[: len(found)]):
                found[position] &= bool(is_selected(y, inputs).all())
                found[position] &= bool(y.any()) or inputs is not samples[0]
            if not any(found):
                return found
        is_averaged = len(found) == 1 and self.operations(samples[0]).divides
        return [selects and not is_averaged for selects in found]

    @cached_property
    def is_separable(self) -> bool:
        """Whether slices along the first axis can be worked out apart from one another."""
        return self.separates(self.sample().inputs, range(len(self._shapes)))

    def separates(self, inputs: Sequence[Array], cut_inputs: Sequence[int]) -> bool:
        """Whether cutting the first axis of those inputs cuts that of the results alike."""
        wholes, rows = self.exact(inputs), inputs[cut_inputs[0]].shape[:1]
        for cut in (slice(1, None), slice(None, -1)):
            parts = self.attempt([x[cut] if i in cut_inputs else x for i, x in enumerate(inputs)])
            if parts is None or not all(
                whole.shape[:1] == rows and _agree(whole[cut], part)
                for whole, part in zip(wholes, parts, strict=True)
            ):
                return False
        return True

    @cached_property
    def orders_zeros(self) -> bool:
        """Whether it takes a maximum or a minimum, whose choice between zeros NumPy leaves open."""
        return self.operations(self.sample().inputs).orders

    def takes_a_mask(self, turn: int) -> bool:
        """Whether -inf leaves an element of that float tensor out, as it does a logit."""
        masked = self.sample(kind=MASKS[0]._replace(turn=turn)).inputs
        results = list(map(widen, self.attempt(masked) or ()))
        mask = np.isinf(widen(masked[self._options.float_tensors[turn]]))
        # It may come out again in its own place, as from log_softmax, or make a loss infinite.
        is_defined = all(
            (
                np.isfinite(y) | np.isposinf(y) | np.isneginf(y) & (y.shape == mask.shape and mask)
            ).all()
            for y in results
        )
        return bool(mask.any() and is_defined and any(np.isfinite(y).any() for y in results))


def _from_float8(result: Array, inputs: Sequence[Array]) -> Array:
    """A cast to e4m3 gives NaN for an overflow, where a kernel may rightly saturate."""
    wide = widen(result)
    if result.dtype != E4M3:
        return wide
    has_overflowed = np.isnan(wide)
    for is_nan in (np.isnan(widen(x)) for x in inputs):
        has_overflowed = has_overflowed & ~(is_nan if is_nan.shape == wide.shape else is_nan.any())
    return np.where(has_overflowed, np.copysign(np.inf, wide), wide)


def _broadcast(shapes: Shapes) -> Shape | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def _miniature(shapes: Shapes) -> Shapes:
    """Extents that were equal stay so, and so do those that were not."""
    extents = sorted({0, 1, *(extent for shape in shapes for extent in shape)})
    return tuple(tuple(map(extents.index, shape)) for shape in shapes)


def is_selected(exact: Array, inputs: Sequence[Array]) -> Array:
    floats = [widen(x).reshape(-1) for x in inputs if is_float(x.dtype)]
    return np.isin(exact, np.concatenate([[0], *floats]))


def _agree(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(widen(a), widen(b), 1e-12, 0, equal_nan=True)
