"""Data movement is copies between views, on the elementwise engine. So all dtypes of one width
share a few kernels, and transposes get the tiles. Only what is no such copy has its own kernel.
"""

from collections.abc import Callable, Iterable
from typing import Any

from gpuops.core.kernel import Step, in_turn
from gpuops.core.tensor import Tensor
from gpuops.engines.elementwise import as_bits, bind_copy, choose_variant
from gpuops.numerics.derived_tolerances import BITWISE
from gpuops.numerics.dtypes import ALL_DTYPES
from gpuops.opdef.templated import Templated

Copy = tuple[Tensor, Tensor]  # from the first to the second


def moving(name: str, **rest: Any) -> Templated:
    defaults: dict[str, Any] = {"inputs": ["x"], "dtypes": ALL_DTYPES, "tolerance": BITWISE}
    return Templated(name, **defaults | rest)


def copying(name: str, copies: Callable[..., Iterable[Copy]], **rest: Any) -> Templated:
    """An operator made of copies between views. `copies` takes a launcher's arguments."""

    def path_of(*tensors: Any, **attrs: Any) -> str:
        source, target = next(iter(copies(*tensors, **attrs)))
        return choose_variant([as_bits(tensor, target.ndim) for tensor in (target, source)])[0].path

    return moving(
        name,
        prepare=lambda *tensors, **attrs: bind_copies(copies(*tensors, **attrs)),
        path_of=path_of,
        **rest,
    )


def bind_copies(copies: Iterable[Copy]) -> Step:
    return in_turn(*(bind_copy(source, target) for source, target in copies if target.size))
