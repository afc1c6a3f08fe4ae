"""Plans the tiled path of the elementwise engine. The device's half is in tiled.cuh."""

from collections.abc import Sequence

from gpuops.core.walk import Dimension, Operand, allows_vectors

_MIN_EXTENT = 32  # below it, most of a tile's threads would idle


def tiled_order(dimensions: Sequence[Dimension]) -> list[Dimension] | None:
    """The dimensions with some input's fastest one second, or None if tiles would not help."""
    row, *outer = dimensions
    if row.extent < _MIN_EXTENT:
        return None
    for position in range(1, len(row.strides)):
        faster = [
            (abs(dimension.strides[position]), axis)
            for axis, dimension in enumerate(outer)
            if _crosses(row.strides[position], dimension.strides[position])
        ]
        if faster and outer[axis := min(faster)[1]].extent >= _MIN_EXTENT:
            return [row, outer[axis], *outer[:axis], *outer[axis + 1 :]]
    return None


def tiles_allow_vectors(
    operands: Sequence[Operand], lanes: int, dimensions: Sequence[Dimension]
) -> bool:
    row, column, *outer = dimensions
    if row.extent % lanes or column.extent % lanes:
        return False
    pairs = zip(row.strides, column.strides, strict=True)
    along, down = zip(*((y, x) if _crosses(x, y) else (x, y) for x, y in pairs), strict=True)
    return allows_vectors(
        operands, lanes, row._replace(strides=along), [column._replace(strides=down), *outer]
    )


def _crosses(row_stride: int, other_stride: int) -> bool:
    return 0 < abs(other_stride) < abs(row_stride)
