"""Draws where in an output the wrong elements are, in a bounded number of cells."""

import math

import numpy as np

from gpuops.harness.compare import Comparison, past_tolerance
from gpuops.harness.places import MAX_MAP_CELLS, SHADES, ErrorMap
from gpuops.numerics.dtypes import Array

_WRAP = 64  # cells in a row of a vector, so that warps and blocks begin at the left


def map_of_comparison(name: str, comparison: Comparison) -> ErrorMap | None:
    return error_map(name, past_tolerance(comparison.actual, comparison.expectation))


def error_map(name: str, wrong: Array, case: str = "") -> ErrorMap | None:
    """A cell with one wrong element is never blank, and one with a right element is never full."""
    if not wrong.any():
        return None
    shape = tuple(map(int, wrong.shape))
    matrix = wrong.reshape(-1, shape[-1] if shape else 1)
    if is_wrapped := 1 in matrix.shape and matrix.size > MAX_MAP_CELLS:
        cell = 1, _cell_extent(matrix.size, _WRAP * _WRAP)
        text = _shades(matrix.reshape(1, -1), cell)[0]
        cells = [text[start : start + _WRAP] for start in range(0, len(text), _WRAP)]
    else:
        cell = _cell_extent(matrix.shape[0]), _cell_extent(matrix.shape[1])
        cells = _shades(matrix, cell)
    return ErrorMap(name, shape, int(matrix.sum()), tuple(cells), cell, is_wrapped, case)


def _cell_extent(elements: int, cells: int = MAX_MAP_CELLS) -> int:
    """A power of two, so that a tile's edge lies between cells."""
    return 1 << (math.ceil(elements / cells) - 1).bit_length()


def _shades(matrix: Array, cell: tuple[int, int]) -> list[str]:
    counts, extents = matrix, list[Array]()
    for axis in (1, 0) if cell[1] > cell[0] else (0, 1):  # the first cut leaves little to count
        starts = np.arange(0, matrix.shape[axis], cell[axis])
        counts = np.add.reduceat(counts, starts, axis, np.int64)
        extents.insert(axis, np.diff(starts, append=matrix.shape[axis]))
    sizes = np.outer(*extents)
    levels = np.ceil(3 * counts / sizes).astype(int) + (counts == sizes)
    return ["".join(SHADES[level] for level in row) for row in levels]
