"""Watches which NumPy operations a reference applies to its inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuops.numerics.dtypes import Array, widen


@dataclass
class Operations:
    """One that converts its inputs to plain arrays shows none."""

    ufuncs: set[str] = field(default_factory=set)  # those that give floats
    rounds: bool = False  # some result has more digits than float32

    @property
    def orders(self) -> bool:
        return not self.ufuncs.isdisjoint({"maximum", "minimum", "fmax", "fmin", "clip"})

    @property
    def divides(self) -> bool:
        return not self.ufuncs.isdisjoint({"divide", "reciprocal"})


def watch(
    function: Callable[..., Any], inputs: Sequence[Array], watching: Callable[..., Any]
) -> Operations:
    """Inside `watching(note)`, another library tells `note` of its operations."""
    seen = Operations()

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
            if "out" in options:
                options["out"] = tuple(map(plain, options["out"]))
            return noted(ufunc.__name__, getattr(ufunc, method)(*map(plain, given), **options))

        def __array_function__(self, function: Any, *arguments: Any) -> Any:
            return noted(function.__name__, super().__array_function__(function, *arguments))

    def plain(value: Any) -> Any:
        return value.view(np.ndarray) if isinstance(value, Watched) else value

    def noted(name: str, result: Any) -> Any:
        if isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "f":
            seen.ufuncs.add(name)
            values = np.asarray(result)
            seen.rounds |= not np.array_equal(values, values.astype(np.float32), equal_nan=True)
        return result.view(Watched) if isinstance(result, np.ndarray) else result

    # It may want plain arrays.
    with suppress(Exception, SystemExit), np.errstate(all="ignore"), watching(noted):
        function(*(widen(x).view(Watched) for x in inputs))
    return seen
