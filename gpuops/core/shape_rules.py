"""Parts of shape rules. Whatever is known is kept, and only a certain mismatch is an error."""

from collections.abc import Sequence
from itertools import zip_longest

from gpuops.core.spec import MAX_RANK, UNKNOWN, Shape, could_be
from gpuops.errors import ShapeError, brief

Axes = int | Sequence[int] | None


def broadcast_shapes(*shapes: Shape | None) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    result: list[int] = []
    for extents in zip_longest(*map(reversed, known), fillvalue=1):
        fixed = set(extents) - {1, UNKNOWN}
        if len(fixed) > 1:
            raise ShapeError(
                f"cannot broadcast the shapes {' and '.join(map(str, known))}: along axis "
                f"{-1 - len(result)}, the extents {' and '.join(map(str, sorted(fixed)))} differ"
            )
        result.append(fixed.pop() if fixed else min(extents))
    return tuple(reversed(result)) if len(known) == len(shapes) else None


def normalise_axis(axis: int, shape: Shape | None) -> int:
    """Counted from the front. If the rank is unknown, it comes back as it is."""
    rank = MAX_RANK if shape is None else len(shape)
    if not -rank <= axis < rank:
        subject = f"any rank up to {MAX_RANK}" if shape is None else f"the shape {shape}"
        raise ShapeError(f"axis {axis} is out of range for {subject}")
    return axis if shape is None else axis % rank


def normalise_axes(axes: Axes, shape: Shape | None) -> tuple[int, ...]:
    """The same for several, in the order given. None stands for all that the shape has."""
    if axes is None:
        return tuple(range(len(shape or ())))
    given = (axes,) if isinstance(axes, int) else axes
    found = tuple(normalise_axis(axis, shape) for axis in given)
    if len(set(found)) < len(found):
        raise ShapeError(f"the axes {brief(tuple(given))} name an axis twice")
    return found


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], extent, *shape[axis + 1 :])


def same_shape(what: str, a: Shape | None, b: Shape | None) -> Shape | None:
    """All that is known about two shapes which must be equal."""
    if not could_be(a, b):
        raise ShapeError(f"{what} must be equal, but are {a} and {b}")
    if a is None or b is None:
        return b if a is None else a
    return tuple(map(max, a, b))
