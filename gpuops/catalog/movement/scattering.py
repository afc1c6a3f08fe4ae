"""Adding updates at their indices, which may repeat."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpuops.catalog.common import NUMBERS, whole_numbers
from gpuops.catalog.movement.indices import check_range, fit_indices
from gpuops.catalog.movement.segment_sums import (
    CHUNKED_FROM,
    bind_scatter,
    is_elementwise,
    scatter_path,
)
from gpuops.catalog.movement.taking import bind_gather, take_setups
from gpuops.catalog.reductions.bounds import Bound, bounded, sum_error, sum_exempt
from gpuops.core.kernel import Step, in_turn
from gpuops.core.shape_rules import normalise_axis, same_shape, with_extent
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec, could_be
from gpuops.core.tensor import Tensor
from gpuops.engines.elementwise import bind_copy
from gpuops.errors import ShapeError
from gpuops.numerics.distributions import typical
from gpuops.numerics.dtypes import INTEGERS, Array, DType
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated


def _slices_shape(x: Shape, indices: Shape, axis: int) -> Shape:
    return (*x[:axis], *indices, *x[axis + 1 :])


def _shape(x: TensorSpec, indices: TensorSpec, updates: TensorSpec, axis: int) -> TensorSpec:
    axis = normalise_axis(axis, x.shape)
    if x.shape is None or indices.shape is None or updates.shape is None:
        return TensorSpec(x.shape, x.dtype)
    if is_elementwise(len(x.shape), len(indices.shape), len(updates.shape)):
        given = same_shape("the shapes of indices and updates", indices.shape, updates.shape) or ()
        wanted, stop = with_extent(x.shape, axis, given[axis]), axis + 1
    else:
        given, stop = updates.shape, axis + len(indices.shape)
        wanted = _slices_shape(x.shape, indices.shape, axis)
    if not could_be(given, wanted):
        raise ShapeError(
            f"for x of the shape {x.shape} and indices of the shape {indices.shape} along axis "
            f"{axis}, updates must have the shape {wanted}, not {given}"
        )
    known, extent = tuple(map(max, given, wanted)), x.shape[axis]
    if extent == 0 and min(known, default=1) > 0:
        raise ShapeError(f"axis {axis} of the shape {x.shape} is empty, so no index is in range")
    if indices.value is not None and extent != UNKNOWN and 0 not in known:
        check_range(np.array(indices.value, indices.dtype), extent, axis)
    return TensorSpec((*known[:axis], extent, *known[stop:]), x.dtype)


def _prepare(x: Tensor, indices: Tensor, updates: Tensor, out: Tensor, axis: int) -> Step:
    if not updates.size:
        return bind_copy(x, out)
    is_unallocated = out.is_resizable or updates.is_resizable
    if out is updates or (not is_unallocated and out.address == updates.address):
        kept = Tensor(updates.shape, updates.dtype, device=updates.device)
        return in_turn(
            bind_copy(updates, kept), _prepare(x, indices, kept, out, axis), scratch=[kept]
        )
    return bind_scatter("scatter_add", x, indices, updates, out, axis % x.ndim)


def _gradient_of_updates(
    x: Tensor, indices: Tensor, updates: Tensor, dout: Tensor, dupdates: Tensor, axis: int
) -> None:
    bind_gather("scatter_add", dout, indices, dupdates, axis % x.ndim)()


def _adder(x: Array, indices: Array, updates: Array, axis: int) -> Callable[[Array], Array]:
    """Scatters terms, which are x's elements and then those of the updates, all flat."""
    axis = normalize_axis_index(axis, x.ndim)
    if by_element := is_elementwise(x.ndim, indices.ndim, updates.ndim):
        fits = indices.shape == updates.shape == with_extent(x.shape, axis, indices.shape[axis])
    else:
        fits = updates.shape == _slices_shape(x.shape, indices.shape, axis)
    if not fits:
        raise ValueError(f"updates cannot have the shape {updates.shape}")
    targets = np.empty(0, np.intp)
    if updates.size:
        check_range(indices, x.shape[axis], axis, "scatter_add: ")  # the cast would wrap a huge one
        gather = np.take_along_axis if by_element else np.take
        targets = gather(np.arange(x.size).reshape(x.shape), indices.astype(np.intp), axis).ravel()

    def add_up(terms: Array) -> Array:
        sums = terms[: x.size].copy()
        np.add.at(sums, targets, terms[x.size :])
        return sums.reshape(x.shape)

    return add_up


def _scatter_add(x: Array, indices: Array, updates: Array, axis: int) -> Array:
    return _adder(x, indices, updates, axis)(np.append(x, updates))


def _of_segments(
    of_sums: Bound, dtype: DType, x: Array, indices: Array, updates: Array, axis: int
) -> Array:
    """A result with n updates takes n additions, so in any order no term passes through more."""
    add_up, terms = _adder(x, indices, updates, axis), np.append(x, updates)
    return of_sums(dtype, terms, add_up(np.ones(terms.size)) - 1, add_up)


def _slices(x: Shape, indices: Shape, axis: int) -> Setup:
    return Setup(x, indices, _slices_shape(x, indices, axis % len(x)), axis=axis)


def _setups(shape: Shape) -> list[Setup]:
    setups = [_slices(*setup.inputs, **setup.attrs) for setup in take_setups(shape)]
    if len(shape) > 1 and shape[-1]:
        each = with_extent(shape, -1, shape[-1] + 1)
        setups.append(Setup(shape, each, each, axis=-1))
    return setups


SCATTER_ADD = Templated(
    "scatter_add",
    doc="x with the updates added at their indices along the axis, which may repeat. An index "
    "names a slice as in take, or one element if indices has the shape of updates.",
    prepare=_prepare,
    shape_rule=_shape,
    inputs=["x", Input("indices", dtypes=INTEGERS), "updates"],
    dtypes=NUMBERS,
    attrs={"axis": Attr(int, 0)},
    reference=_scatter_add,
    reference_in="extended",
    domain=[typical(), whole_numbers(0, 2)],  # which sum exactly, so that one lost among many shows
    tolerance=bounded(
        partial(_of_segments, sum_error),
        "a roundoff of the terms' sizes for each update",
        partial(_of_segments, sum_exempt),
    ),
    gradient={
        "x": lambda x, indices, updates, dout, dx, axis: bind_copy(dout, dx)(),
        "updates": _gradient_of_updates,
    },
    in_place=True,
    shapes=_setups,
    fit=fit_indices,
    edges=[
        _slices((2, 9, 48), (4, 3), 1),
        _slices((2,), (CHUNKED_FROM + 77,), 0),
        _slices((2, 16), (2, CHUNKED_FROM // 2), 0),
    ],
    large=[
        _slices((100,), (20_001,), 0),  # the sort merges twice
        Setup((2, 3, 2), (2, 2100, 2), (2, 2100, 2), axis=1),
    ],
    paths=[path + chunked for path in ("vector", "scalar") for chunked in ("", " chunked")],
    path_of=scatter_path,
)
