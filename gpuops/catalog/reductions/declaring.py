"""Makes an operator of a reducer. All share their attributes, shape rule and cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpuops.core.kernel import Step
from gpuops.core.shape_rules import Axes, normalise_axes
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.elementwise import Formula, bind_formula
from gpuops.engines.reduction import (
    Reducer,
    bind_reduction,
    final_states,
    kept_shape,
    spread,
    stages_for,
)
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import Array, DType, compute_dtype, is_float
from gpuops.numerics.tolerance import Tolerance, wrap_bounds
from gpuops.opdef.attributes import Attr
from gpuops.opdef.gradient import NoGradient
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated

PATHS = [path + sliced for path in ("rows", "columns", "strided") for sliced in ("", " sliced")]
_EDGES = [
    Setup((3, 1031), axis=-1),  # teams of several warps, and rows that start anywhere in a vector
    Setup((2, 33_001), axis=-1),
    Setup((70, 48), axis=0),
    Setup((300, 16), axis=0),
    Setup((600, 35), axis=0),
]
_LARGE = [
    Setup((20_001, 3), axis=0),  # few outputs, whose slices are neighbours
    Setup((70_001, 16), axis=0),  # three stages in some dtypes
    Setup((9, 130, 48), axis=1),
    Setup((4100, 128), axis=-1),  # many rows to a block
]


class Backward(NamedTuple):
    """A gradient, as an elementwise expression of x, dout, some constants and a row's state.

    `fields` name the members of the State that `reducer` leaves, which are all of the type Real.
    One that is not needed has no name. `constants(length, **attrs)` gives more names, and `header`
    helper functions.
    """

    expression: str
    reducer: Callable[..., Reducer] | None = None
    fields: tuple[str, ...] = ()
    constants: Callable[..., Mapping[str, float]] = lambda length: {}
    header: str = ""


def reduction(
    name: str,
    reducer: Callable[..., Reducer],
    *,
    reference: Callable[..., Any],
    tolerance: Tolerance | Mapping[DType, Tolerance],
    dtypes: Sequence[DType],
    gradient: Backward | NoGradient,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    has_identity: bool = True,
    takes_many_axes: bool = True,
    attrs: Mapping[str, Attr] | None = None,
    **rest: Any,
) -> Templated:
    """`reducer(dtype, length, **attrs)` gives the kernel.

    The reference, bound and exemption see the reduced axes as one, the last. Neither they nor the
    reducer get `axis` and `keepdims`.
    """
    tolerances = tolerance if isinstance(tolerance, Mapping) else dict.fromkeys(dtypes, tolerance)
    axis_type = int | list[int] | None if takes_many_axes else int | None
    return Templated(
        name,
        prepare=partial(_prepare, reducer),
        shape_rule=partial(_shape, result, has_identity),
        inputs=["x"],
        dtypes=dtypes,
        attrs={
            "axis": Attr(axis_type, None, doc="None is all of them"),
            "keepdims": Attr(bool, False, doc="leaves an extent of 1 for each reduced axis"),
            **(attrs or {}),
        },
        reference=_over_axes(reference),
        reference_in="extended",
        tolerance={dtype: wrap_bounds(given, _over_axes) for dtype, given in tolerances.items()},
        gradient=partial(_backward, gradient) if isinstance(gradient, Backward) else gradient,
        shapes=partial(_setups, has_identity, takes_many_axes),
        edges=[Setup(*setup.inputs, **setup.attrs, keepdims=False) for setup in _EDGES],
        large=[Setup(*setup.inputs, **setup.attrs, keepdims=False) for setup in _LARGE],
        paths=PATHS,
        path_of=_path_of,
        **rest,
    )


def float_reducer(
    struct: str, header: str, dtype: DType, *, words: int, constants: Sequence[float] = ()
) -> Reducer:
    """One of this folder's, with a result of its input's dtype and a State of `words` Reals."""
    real = compute_dtype(dtype)
    path, members = Path(__file__).with_name(header), tuple(map(real.type, constants))
    return Reducer(struct, path, dtype, real, dtype, words * real.itemsize, members)


def summed_dtype(dtype: DType) -> DType:
    """Sums and products of integers are 64 bits wide."""
    return dtype if is_float(dtype) else np.dtype(f"{dtype.kind}8")


def _length(shape: Shape, axes: Sequence[int]) -> int:
    return math.prod(shape[axis] for axis in axes)


def _shape(
    result: Callable[[DType], DType],
    has_identity: bool,
    x: TensorSpec,
    axis: Axes,
    keepdims: bool,
    **_: Any,
) -> TensorSpec:
    if x.shape is None:
        normalise_axes(axis, None)
        return TensorSpec(() if axis is None and not keepdims else None, result(x.dtype))
    axes = normalise_axes(axis, x.shape)
    if not has_identity and (empty := [dim for dim in axes if x.shape[dim] == 0]):
        raise ShapeError(
            f"axis {empty[0]} of the shape {x.shape} is empty, so there is no element to choose"
        )
    return TensorSpec(_result_shape(x.shape, axes, keepdims), result(x.dtype))


def _result_shape(shape: Shape, axes: Sequence[int], keepdims: bool) -> Shape:
    kept = enumerate(kept_shape(shape, axes))
    return tuple(extent for axis, extent in kept if keepdims or axis not in axes)


def _prepare(
    reducer: Callable[..., Reducer], x: Tensor, out: Tensor, axis: Axes, keepdims: bool, **rest: Any
) -> Step:
    axes = normalise_axes(axis, x.shape)
    chosen = reducer(x.dtype, _length(x.shape, axes), **rest)
    return bind_reduction(chosen, x, axes, spread(out, x.ndim, axes))


def _backward(
    rule: Backward, x: Tensor, dout: Tensor, dx: Tensor, axis: Axes, keepdims: bool, **attrs: Any
) -> None:
    axes = normalise_axes(axis, x.shape)
    length, inputs = _length(x.shape, axes), {"dout": spread(dout, x.ndim, axes)}
    if rule.reducer:
        state = final_states(rule.reducer(x.dtype, length, **attrs), x, axes)
        inputs["x"] = Operand.broadcast(x, x.ndim)
        inputs |= {name: word for name, word in zip(rule.fields, state, strict=False) if name}
    real = compute_dtype(x.dtype).type
    constants = {name: real(value) for name, value in rule.constants(length, **attrs).items()}
    preamble = Path(__file__).with_name(rule.header) if rule.header else ""
    formula = Formula("reduction_dout", rule.expression, tuple(inputs), preamble)
    bind_formula(formula, Operand.broadcast(dx, x.ndim), list(inputs.values()), constants)()


def _over_axes(function: Callable[..., Any]) -> Callable[..., Array]:
    """Takes a function of rows, which are its last positional argument."""

    def adapted(*arguments: Any, axis: Axes, keepdims: bool, **attrs: Any) -> Array:
        *leading, x = arguments
        axes = sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim))
        kept = [dim for dim in range(x.ndim) if dim not in axes]
        rows = x.transpose(*kept, *axes).reshape(_length(x.shape, kept), _length(x.shape, axes))
        found = function(*leading, rows, **attrs)
        return np.reshape(found, _result_shape(x.shape, axes, keepdims))

    return adapted


def _setups(has_identity: bool, takes_many_axes: bool, shape: Shape) -> list[Setup]:
    rank = len(shape)
    choices: list[tuple[Axes, bool]] = [(-1, False)] if rank else [(None, True)]
    if rank > 1:
        choices += [(0, True), (None, False)]
    if rank > 2:
        choices += [(1, False), *[(range(rank)[::-2], True)] * takes_many_axes]
    if takes_many_axes and math.prod(shape) < 100 and rank != 1:
        choices.append(((), False))
    return [
        Setup(shape, axis=tuple(axis) if isinstance(axis, range) else axis, keepdims=keepdims)
        for axis, keepdims in choices
        if has_identity or _length(shape, normalise_axes(axis, shape))
    ]


def _path_of(x: Tensor, out: Tensor, axis: Axes, **_: Any) -> str:
    axes = normalise_axes(axis, x.shape)
    first, *later = stages_for(x, axes, spread(out, x.ndim, axes).strides, is_ordered=False)
    return first.path + " sliced" * bool(later)
