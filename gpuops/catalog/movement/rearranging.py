"""Operators that lay one tensor's elements out anew."""

import math
from collections.abc import Sequence

import numpy as np

from gpuops.catalog.movement.common import Copy, bind_copies, copying, moving
from gpuops.core.kernel import Step, in_turn
from gpuops.core.shape_rules import Axes, normalise_axes
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec, as_shape, check_rank
from gpuops.core.tensor import Tensor
from gpuops.core.views import flipped, permuted, reshaped
from gpuops.engines.elementwise import bind_copy
from gpuops.engines.summation import sum_into
from gpuops.errors import ShapeError, brief
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup

_WITH_A_SHAPE = ["x", Input("shape", kind="constant")]


def _permute_shape(x: TensorSpec, axes: Sequence[int]) -> TensorSpec:
    shape = (UNKNOWN,) * len(axes) if x.shape is None else x.shape
    if len(axes) != len(shape):
        raise ShapeError(
            f"axes must name each axis of the shape {shape} once, but is {brief(axes)}"
        )
    return TensorSpec([shape[axis] for axis in normalise_axes(axes, shape)], x.dtype)


def _permute_gradient(x: Tensor, dout: Tensor, dx: Tensor, axes: Sequence[int]) -> None:
    bind_copy(dout, permuted(dx, axes))()


def _permutations(shape: Shape) -> list[Setup]:
    rank = len(shape)
    orders = [range(-1, -rank - 1, -1), [*range(1, rank), 0], [1, 0, *range(2, rank)]]
    return [Setup(shape, axes=list(order)) for order in orders if len(order) == rank]


def _flip_shape(x: TensorSpec, axis: Axes) -> TensorSpec:
    normalise_axes(axis, x.shape)
    return TensorSpec(x.shape, x.dtype)


def _flip(x: Tensor, out: Tensor, axis: Axes) -> list[Copy]:
    return [(flipped(x, normalise_axes(axis, x.shape)), out)]


def _flips(shape: Shape) -> list[Setup]:
    choices: list[Axes] = [None, 0, -1, [-1, 1]]
    return [Setup(shape, axis=axes) for axes in choices[: len(shape) + 1]]


def _unknown_extents(shape: TensorSpec) -> Shape | None:
    """All that a constant with no value says of the shape that it holds: the rank, perhaps."""
    if shape.shape is None or shape.shape == (UNKNOWN,):
        return None
    check_rank(shape.shape[0])
    return (UNKNOWN,) * shape.shape[0]


def _reshape_shape(x: TensorSpec, shape: TensorSpec) -> TensorSpec:
    known = math.prod(extent for extent in x.shape or () if extent != UNKNOWN)
    size = known if known == 0 or (x.shape is not None and UNKNOWN not in x.shape) else None
    wanted = shape.value
    if wanted is None:
        wanted = _unknown_extents(shape)
        if wanted is None or len(wanted) > 1:
            return TensorSpec([1] * len(wanted) if wanted and size == 1 else wanted, x.dtype)

    if min(wanted, default=0) < UNKNOWN or wanted.count(UNKNOWN) > 1:
        raise ShapeError(f"shape may hold one -1 and no other negative number, but is {wanted}")
    given = math.prod(extent for extent in wanted if extent != UNKNOWN)
    if UNKNOWN in wanted:
        fits = given > 0 and (size is None or size % given == 0)
    else:
        fits = given % known == 0 if size is None else given == size
    if not fits:
        raise ShapeError(f"cannot reshape {x.shape} to {wanted}: the elements do not fit exactly")
    rest = UNKNOWN if size is None or not given else size // given
    return TensorSpec([rest if extent == UNKNOWN else extent for extent in wanted], x.dtype)


def _bind_reshape(source: Tensor, target: Tensor) -> Step:
    if view := reshaped(source, target.shape):
        return bind_copy(view, target)
    if view := reshaped(target, source.shape):
        return bind_copy(source, view)
    dense = Tensor(source.shape, source.dtype, device=source.device)
    return in_turn(bind_copy(source, dense), _bind_reshape(dense, target), scratch=[dense])


def _reshapes(shape: Shape) -> list[Setup]:
    open_ended = [(-1,), (1, -1, *shape[:1])] if all(shape) else []
    return [Setup(shape, target) for target in [shape[::-1], *open_ended]]


def _broadcast_shape(x: TensorSpec, shape: TensorSpec) -> TensorSpec:
    wanted = _unknown_extents(shape) if shape.value is None else as_shape(shape.value)
    if wanted is None or x.shape is None:
        return TensorSpec(wanted, x.dtype)
    own = (1,) * (len(wanted) - len(x.shape)) + x.shape
    pairs = list(zip(own, wanted, strict=False))
    if len(own) > len(wanted) or any(a not in (1, UNKNOWN, b) and b != UNKNOWN for a, b in pairs):
        raise ShapeError(f"cannot broadcast the shape {x.shape} to {wanted}")
    return TensorSpec([a if b == UNKNOWN and a != 1 else b for a, b in pairs], x.dtype)


def _broadcasts(shape: Shape) -> list[Setup]:
    column = (*shape[:-1], 1) if shape else ()
    alternate = tuple(1 if axis % 2 else extent for axis, extent in enumerate(shape))
    return [Setup(source, shape) for source in (shape[1:], column, shape, (), alternate)]


OPERATORS = (
    copying(
        "permute_dims",
        lambda x, out, axes: [(permuted(x, axes), out)],
        doc="Axis i of the result is axis axes[i] of x.",
        shape_rule=_permute_shape,
        attrs={"axes": Attr(list[int], doc="negative ones count from the end")},
        reference=lambda x, axes: np.transpose(x, axes),
        gradient=_permute_gradient,
        shapes=_permutations,
        paths=["contiguous", "broadcast", "tiled", "strided"],
        edges=[
            Setup((2, 48, 80), axes=[0, 2, 1]),
            Setup((67, 3, 33), axes=[2, 1, 0]),
            Setup((3, 5, 32), axes=[1, 0, 2]),
            Setup((1, 37), axes=[1, 0]),
        ],
        large=[Setup((1031, 515), axes=[1, 0])],
    ),
    moving(
        "reshape",
        doc="The elements of x, in order, in a new shape. One extent may be -1.",
        prepare=lambda x, shape, out: _bind_reshape(x, out),
        shape_rule=_reshape_shape,
        inputs=_WITH_A_SHAPE,
        reference=lambda x, shape: x.reshape(shape),
        gradient=lambda x, shape, dout, dx: _bind_reshape(dout, dx)(),
        shapes=_reshapes,
    ),
    copying(
        "broadcast_to",
        lambda x, shape, out: [(x, out)],
        doc="x repeated to fill the shape.",
        shape_rule=_broadcast_shape,
        inputs=_WITH_A_SHAPE,
        reference=lambda x, shape: np.broadcast_to(x, shape),
        gradient=lambda x, shape, dout, dx: sum_into(dx, dout),
        shapes=_broadcasts,
        paths=["broadcast", "strided"],
        edges=[Setup((3, 1, 32), (3, 5, 32))],
    ),
    copying(
        "flip",
        _flip,
        doc="x with the order along these axes reversed.",
        shape_rule=_flip_shape,
        attrs={"axis": Attr(int | list[int] | None, None, doc="None means all")},
        reference=lambda x, axis: np.flip(x, axis),
        gradient=lambda x, dout, dx, axis: bind_copies(_flip(dout, dx, axis))(),
        shapes=_flips,
        paths=["broadcast", "strided"],
        edges=[Setup((5, 32), axis=0)],
    ),
)
