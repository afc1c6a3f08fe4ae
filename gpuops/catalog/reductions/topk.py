"""The k greatest along an axis, and where they are."""

import numpy as np

from gpuops.catalog.common import NUMBERS, whole_numbers
from gpuops.catalog.reductions.sorting import TILE, bind_put_back, bind_sort
from gpuops.core.kernel import Step
from gpuops.core.shape_rules import normalise_axis, with_extent
from gpuops.core.spec import MAX_ELEMENTS, UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.engines.elementwise import bind_zeros
from gpuops.errors import ShapeError
from gpuops.numerics.derived_tolerances import BITWISE
from gpuops.numerics.distributions import Distribution, Generator, typical
from gpuops.numerics.dtypes import Array, DType, is_float, widen
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated


def _shape(x: TensorSpec, k: int, axis: int) -> tuple[TensorSpec, TensorSpec]:
    axis = normalise_axis(axis, x.shape)
    if x.shape is not None and x.shape[axis] != UNKNOWN and x.shape[axis] < k:
        raise ShapeError(f"k is {k}, which is more than axis {axis} of the shape {x.shape} holds")
    shape = None if x.shape is None else with_extent(x.shape, axis, k)
    return TensorSpec(shape, x.dtype), TensorSpec(shape, np.int64)


def _prepare(x: Tensor, values: Tensor, indices: Tensor, k: int, axis: int) -> Step:
    return bind_sort(x, values, indices, axis % x.ndim, descending=True)


def _gradient(x: Tensor, dvalues: Tensor, dindices: Tensor, dx: Tensor, k: int, axis: int) -> None:
    values, indices = (
        Tensor(dout.shape, dout.dtype, device=x.device).allocate() for dout in (dvalues, dindices)
    )
    _prepare(x, values, indices, k, axis)()
    bind_zeros(dx)()
    bind_put_back(dvalues, indices, dx, axis % x.ndim)()


def _topk(x: Array, k: int, axis: int) -> tuple[Array, Array]:
    """NumPy sorts upward, with NaN last. So sort the row reversed, and reverse the result."""
    backward = np.flip(widen(x) if is_float(x.dtype) else x, axis)
    order = x.shape[axis] - 1 - np.flip(np.argsort(backward, axis, kind="stable"), axis)
    if k > x.shape[axis]:
        raise ValueError(f"there are no {k} elements to choose")
    indices = np.take(order, np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _draw_distinct(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A tie has no gradient, and drawn as usual most of the top of a 16-bit row would tie."""
    if not (is_float(dtype) and dtype.itemsize == 2):
        return typical().draw(rng, shape, dtype)
    sizes = np.outer(np.exp2(np.arange(-12, 12)), 1 + np.arange(128) / 128)  # which both hold
    return np.resize(rng.permutation(np.append(sizes, -sizes)), shape)


def _setups(shape: Shape) -> list[Setup]:
    if not shape:
        return []
    first, last = shape[0], shape[-1]
    choices = [(min(last, 5), -1), (first, 0), (min(last, 1), -1)]
    return [Setup(shape, k=k, axis=axis) for k, axis in choices[: len(shape) + 1]]


def _path_of(x: Tensor, values: Tensor, indices: Tensor, k: int, axis: int) -> str:
    return "merged" if x.shape[axis] > TILE else "tile"


OPERATORS = (
    Templated(
        "topk",
        doc="The k greatest along the axis, from the greatest down, and their int64 indices. "
        "NaN is the greatest, and equals keep their order.",
        prepare=_prepare,
        shape_rule=_shape,
        inputs=["x"],
        dtypes=NUMBERS,
        attrs={"k": Attr(int, minimum=0, maximum=MAX_ELEMENTS), "axis": Attr(int, -1)},
        reference=_topk,
        domain=[
            Distribution("distinct", _draw_distinct),
            whole_numbers(1, 3),
        ],  # the second is all ties
        tolerance=BITWISE,
        gradient=_gradient,
        shapes=_setups,
        edges=[Setup((2, TILE + 9), k=50, axis=-1)],  # the last tile has fewer than k
        large=[
            Setup((3, 8 * TILE + 1), k=TILE + 1, axis=-1),  # two merges, of whole tiles
            Setup((131_072,), k=40, axis=0),
            Setup((TILE + 1, 3), k=TILE + 1, axis=0),
        ],
        paths=["tile", "merged"],
        path_of=_path_of,
    ),
)
