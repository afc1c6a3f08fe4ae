"""Joining tensors along an axis, and splitting one."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gpuops.catalog.movement.common import Copy, bind_copies, moving
from gpuops.catalog.movement.pieces import PATHS, bind_pieces, path_of_first
from gpuops.core.shape_rules import normalise_axis, same_shape, with_extent
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec, could_be
from gpuops.core.tensor import Tensor
from gpuops.core.views import narrowed
from gpuops.errors import ShapeError, brief
from gpuops.numerics.dtypes import Array
from gpuops.opdef.attributes import Attr
from gpuops.opdef.flattening import MAX_LIST
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated


def _places(parts: Sequence[Tensor], whole: Tensor, axis: int) -> list[Tensor]:
    """Where in the whole each part lies."""
    lengths = [part.shape[axis] for part in parts]
    pairs = zip(accumulate(lengths, initial=0), lengths, strict=False)
    return [narrowed(whole, axis, start, length) for start, length in pairs]


def _concat(xs: Sequence[Tensor], out: Tensor, axis: int) -> list[Copy]:
    return list(zip(xs, _places(xs, out, axis), strict=True))


def _split(x: Tensor, *outs: Tensor, sizes: Shape, axis: int) -> list[Copy]:
    return list(zip(_places(outs, x, axis), outs, strict=True))


def _concat_gradient(xs: list[Tensor], dout: Tensor, dx: Tensor, axis: int, member: int) -> None:
    bind_copies([(_places(xs, dout, axis)[member], dx)])()


def _split_gradient(x: Tensor, *tensors: Tensor, sizes: Shape, axis: int) -> None:
    *douts, dx = tensors
    bind_pieces(_concat(douts, dx, axis))()


def _concat_shape(xs: Sequence[TensorSpec], axis: int) -> TensorSpec:
    known = {position: x.shape for position, x in enumerate(xs) if x.shape is not None}
    axis, shape = normalise_axis(axis, next(iter(known.values()), None)), None
    for position, own in known.items():
        across = with_extent(own, axis, UNKNOWN) if axis < len(own) else own
        if not could_be(shape, across):
            raise ShapeError(
                f"the shapes in xs must differ only along axis {axis}, but xs[{position}] has "
                f"the shape {own}, and those before it {shape}"
            )
        shape = same_shape("xs", shape, across)
    lengths = [own[axis] for own in known.values()]
    if shape is not None and len(lengths) == len(xs) and UNKNOWN not in lengths:
        shape = with_extent(shape, axis, sum(lengths))
    return TensorSpec(shape, xs[0].dtype)


def _split_shape(x: TensorSpec, sizes: Shape, axis: int) -> list[TensorSpec]:
    axis = normalise_axis(axis, x.shape)
    if x.shape is None:
        return [TensorSpec(None, x.dtype)] * len(sizes)
    extent, given = x.shape[axis], sum(size for size in sizes if size != UNKNOWN)
    if extent != UNKNOWN and (given > extent if UNKNOWN in sizes else given != extent):
        raise ShapeError(
            f"the sizes {brief(sizes)} do not add up to {extent}, the extent of axis {axis}"
        )
    rest = UNKNOWN if extent == UNKNOWN else extent - given
    lengths = [rest if size == UNKNOWN else size for size in sizes]
    return [TensorSpec(with_extent(x.shape, axis, length), x.dtype) for length in lengths]


def _split_reference(x: Array, sizes: Shape, axis: int) -> tuple[Array, ...]:
    rest = x.shape[axis] - sum(sizes) - 1
    lengths = [rest if size == -1 else size for size in sizes]
    parts = np.split(x, np.cumsum(lengths[:-1], dtype=int), axis)
    if [part.shape[axis] for part in parts] != lengths:
        raise ValueError(f"the sizes {sizes} do not add up to {x.shape[axis]}")
    return tuple(parts)


def _concats(shape: Shape) -> list[Setup]:
    if not shape:
        return []
    setups = [
        Setup([shape, with_extent(shape, 0, 2)]),
        Setup([with_extent(shape, -1, width) for width in (3, 0, shape[-1])], axis=-1),
        Setup([shape] * 4, axis=1),
    ]
    return setups[: max(len(shape), 2)]


def _splits(shape: Shape) -> list[Setup]:
    if not shape:
        return []
    first, last = shape[0], shape[-1]
    setups = [
        Setup(shape, sizes=[first // 3, -1]),
        Setup(shape, sizes=[last // 2, 0, last - last // 2], axis=-1),
        Setup(shape, sizes=[-1], axis=1),
    ]
    return setups[: max(len(shape), 2)]


def _in_pieces(name: str, copies: Callable[..., list[Copy]], **rest: Any) -> Templated:
    return moving(
        name,
        prepare=lambda *tensors, **attrs: bind_pieces(copies(*tensors, **attrs)),
        paths=PATHS,
        path_of=lambda *tensors, **attrs: path_of_first(copies(*tensors, **attrs)),
        **rest,
    )


OPERATORS = (
    _in_pieces(
        "concat",
        _concat,
        doc="A list of tensors, joined along the axis.",
        shape_rule=_concat_shape,
        inputs=[Input("xs", kind="list")],
        attrs={"axis": Attr(int, 0)},
        reference=lambda xs, axis: np.concatenate(xs, axis),
        gradient=_concat_gradient,
        shapes=_concats,
        edges=[
            Setup([(3, 32), (3, 17), (3, 15)], axis=1),
            Setup([(3, 17), (3, 32)], axis=1),
            Setup([(7,)]),
        ],
    ),
    _in_pieces(
        "split",
        _split,
        doc="A tuple of the pieces of x that have these sizes along the axis.",
        shape_rule=_split_shape,
        many_outputs=True,
        attrs={
            "sizes": Attr(
                list[int],
                minimum=-1,
                check=lambda sizes: 1 <= len(sizes) <= MAX_LIST and sizes.count(-1) <= 1,
                rule=f"must hold 1 to {MAX_LIST:,} sizes, with at most one -1",
            ),
            "axis": Attr(int, 0),
        },
        reference=_split_reference,
        gradient=_split_gradient,
        shapes=_splits,
        edges=[Setup((3, 64), sizes=[32, -1, 15], axis=1)],
        later_edges=[Setup((7,), sizes=[7]), Setup((3, 7), sizes=[3, 4], axis=1)],
    ),
)
