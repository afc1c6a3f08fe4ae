"""The caller's reference, and what can be learnt about it by calling it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gpuops.checker.options import MAX_CASE_ELEMENTS, CheckOptions
from gpuops.core.spec import Shape
from gpuops.errors import DTypeError, UsageError, brief
from gpuops.harness.shapes import Shapes
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, DType, as_dtype, is_float, widen
from gpuops.numerics.reference import call_wide, round_once


class Reference:
    def __init__(self, function: Callable[..., Any], options: CheckOptions) -> None:
        self._function, self._options, self._shapes = function, options, options.modest_shapes
        for shapes in options.space.sweep():
            self._refuse_a_vast_result(shapes)
        results = self.exact(self.samples(self._shapes))
        self.dtypes = self._output_dtypes(results)

    def _refuse_a_vast_result(self, shapes: Shapes) -> None:
        """Small inputs may broadcast to a vast result. A miniature of them shows if they do."""
        if math.prod(whole := _broadcast(shapes) or ()) > MAX_CASE_ELEMENTS:
            small = _miniature(shapes)
            results = self.attempt(self.samples(small)) or ()
            if any(result.shape == _broadcast(small) for result in results):
                raise UsageError(
                    f"a case holds at most {MAX_CASE_ELEMENTS:,} elements, but the shapes "
                    f"{', '.join(map(str, shapes))} broadcast to a result of {whole}"
                )

    def samples(self, shapes: Sequence[Shape], key: int = 0) -> list[Array]:
        options = self._options
        return [
            options.ordinary(i).sample(shape, options.dtypes[i], generator(key, "oracle", i))
            for i, shape in enumerate(shapes)
        ]

    def exact(self, inputs: Sequence[Array], wide: Any = np.float64) -> list[Array]:
        """One unrounded result for each output."""
        try:
            results = call_wide(self._function, inputs, wide)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            shapes = ", ".join(f"{x.dtype} {x.shape}" for x in inputs)
            raise UsageError(
                f"the reference raised {type(error).__name__} for {shapes}: {error}. "
                "If it takes only some inputs, give domain= or shapes="
            ) from error
        if not results or not all(r.dtype.kind in "biu" or is_float(r.dtype) for r in results):
            given = brief(results[0].tolist() if len(results) == 1 else results)
            raise UsageError(f"the reference must give real arrays, not {given}")
        return results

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
        dtypes[: len(options.updates)] = [options.dtypes[i] for i in options.updates]
        return dtypes

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether mixing two sets of inputs, element by element, mixes their results alike."""
        shape = _broadcast(self._shapes)
        results = self.exact(self.samples(self._shapes))
        if shape is None or any(result.shape != shape for result in results):
            return False
        return all(self._mixes_alike(shape, key) for key in range(1, 7, 2))

    def _mixes_alike(self, shape: Shape, key: int) -> bool:
        first, second = (self.samples([shape] * len(self._shapes), seed) for seed in (key, key + 1))
        mask = generator(key, "mask").permutation(math.prod(shape)).reshape(shape) % 2 == 0
        mixed = [np.where(mask, a, b) for a, b in zip(first, second, strict=True)]
        found = [self.attempt(inputs) or [] for inputs in (first, second, mixed)]
        if not all(found) or {result.shape for results in found for result in results} != {shape}:
            return False
        return all(_agree(np.where(mask, a, b), both) for a, b, both in zip(*found, strict=True))

    @cached_property
    def selects(self) -> list[bool]:
        """For each output, whether it holds only values of the inputs, and perhaps zeros."""
        inputs = self.samples(self._shapes)
        if sum(x.size for x in inputs) < 2 * len(inputs):  # a sum of one term is that term
            return [False] * len(self.dtypes)
        return [bool(y.any() and is_selected(y, inputs).all()) for y in self.exact(inputs)]

    @cached_property
    def is_separable(self) -> bool:
        """Whether slices along the first axis can be worked out apart from one another."""
        inputs = self.samples(self._shapes)
        wholes = self.exact(inputs)
        for cut in (slice(1, None), slice(None, -1)):
            parts = self.attempt([x[cut] for x in inputs])
            if parts is None or not all(
                whole.shape[:1] == self._shapes[0][:1] and _agree(whole[cut], part)
                for whole, part in zip(wholes, parts, strict=True)
            ):
                return False
        return True

    @cached_property
    def orders_zeros(self) -> bool:
        """Whether it takes a maximum or a minimum, whose choice between zeros NumPy leaves open."""
        _Watched.seen.clear()
        try:
            with np.errstate(all="ignore"):
                self._function(*(widen(x).view(_Watched) for x in self.samples(self._shapes)))
        except (Exception, SystemExit):  # it may insist on plain arrays, and then shows nothing
            return False
        return not _Watched.seen.isdisjoint({"maximum", "minimum", "fmax", "fmin", "clip"})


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


class _Watched(np.ndarray):
    """Notes the ufuncs that it, and whatever is computed from it, goes through."""

    seen: ClassVar[set[str]] = set()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        self.seen.add(ufunc.__name__)
        if "out" in options:
            options["out"] = tuple(map(_unwatched, options["out"]))
        return _watched(getattr(ufunc, method)(*map(_unwatched, inputs), **options))

    def __array_function__(self, *arguments: Any) -> Any:
        return _watched(super().__array_function__(*arguments))


def _watched(value: Any) -> Any:
    return value.view(_Watched) if isinstance(value, np.ndarray) else value


def _unwatched(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _Watched) else value
