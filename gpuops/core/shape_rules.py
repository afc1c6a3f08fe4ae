"""Parts of shape rules. Whatever is known is kept, and only a certain mismatch is an error."""

from itertools import zip_longest

from gpuops.core.spec import UNKNOWN, Shape, could_be
from gpuops.errors import ShapeError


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


def same_shape(what: str, a: Shape | None, b: Shape | None) -> Shape | None:
    """All that is known about two shapes which must be equal."""
    if not could_be(a, b):
        raise ShapeError(f"{what} must be equal, but are {a} and {b}")
    if a is None or b is None:
        return b if a is None else a
    return tuple(map(max, a, b))
