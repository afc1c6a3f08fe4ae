"""An operator whose kernels for every dtype come from one template."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gpuops.numerics.dtypes import Array
from gpuops.opdef.inputs import Setup
from gpuops.opdef.operator import Operator


class Templated(Operator):
    """The suite spreads its shapes and layouts over its dtypes, as it does an `Elementwise`'s.

    `edges` sit on the kernel's own boundaries, and run in every dtype. `large` ones do so in the
    full tier only. The coverage gate demands that each dtype takes each of the `paths`, which
    `path_of` names given a launcher's arguments. `fit(*inputs, shapes, **attrs)` makes drawn
    inputs legal, before a layout that repeats them spreads them to their `shapes`.

    A released operator's new edges go in `later_edges`. Their cases are dealt to the dtypes last,
    so the others keep their ids.
    """

    def __init__(
        self,
        name: str,
        *,
        edges: Iterable[Setup] = (),
        later_edges: Iterable[Setup] = (),
        large: Iterable[Setup] = (),
        paths: Iterable[str] = (),
        path_of: Callable[..., str] | None = None,
        fit: Callable[..., Sequence[Array]] | None = None,
        **rest: Any,
    ) -> None:
        defaults: dict[str, Any] = {"strided": True}
        super().__init__(name, **defaults | rest)
        self.edges, self.large, self.fit = tuple(edges), tuple(large), fit
        self.later_edges = tuple(later_edges)
        self.paths, self.path_of = tuple(paths), path_of
        self._require(bool(self.paths) == bool(path_of), "give both paths and path_of, or neither")
