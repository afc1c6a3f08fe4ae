"""Which element of a matrix each lane holds, from the PTX ISA's "Matrix Fragments" sections.

A layout maps a lane and an index in its fragment to a row and a column. B is laid out as its
transpose, so the columns of both A and B run along k.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.native.abi import WARP_SIZE

Indices = NDArray[np.int_]
FragmentLayout = Callable[[Indices, Indices], tuple[Indices, Indices]]


class Fragment(NamedTuple):
    """A lane's share of a matrix."""

    type: str
    bits: int  # of an element
    rows: int
    columns: int
    layout: FragmentLayout
    copies: int = 1  # wmma pads float16 operands to eight registers by repeating them
    lanes: int = WARP_SIZE  # that share it

    @property
    def register_bits(self) -> int:
        return max(self.bits, 32)

    @property
    def registers(self) -> int:
        return (
            self.copies * self.rows * self.columns * self.bits // self.lanes // self.register_bits
        )

    def positions(self) -> tuple[Indices, Indices]:
        """Rows and columns, by lane and then by index."""
        count = self.rows * self.columns // self.lanes
        lane, index = np.indices((self.lanes, count * self.copies))
        return self.layout(lane, index % count)

    def stacked(self, warps: int) -> "Fragment":
        """Each warp's matrix, one below the other."""

        def position(thread: Indices, index: Indices) -> tuple[Indices, Indices]:
            row, column = self.layout(thread % WARP_SIZE, index)
            return row + thread // WARP_SIZE * self.rows, column

        return self._replace(rows=warps * self.rows, layout=position, lanes=warps * WARP_SIZE)


def tiles(rows: int, columns: int, run: int, across_first: bool = False) -> FragmentLayout:
    """Tiles of 8 rows. Four lanes share a row of each, and each lane has `run` neighbours in it."""

    def position(lane: Indices, index: Indices) -> tuple[Indices, Indices]:
        tile, within = np.divmod(index, run)
        across, down = np.divmod(tile, rows // 8)
        if across_first:
            down, across = np.divmod(tile, columns // (4 * run))
        return 8 * down + lane // 4, run * (4 * across + lane % 4) + within

    return position


def transposed_tiles(lane: Indices, index: Indices) -> tuple[Indices, Indices]:
    """Of 8 by 8 tiles, one below the other, each transposed in its place."""
    return index // 2 * 8 + lane % 4 * 2 + index % 2, lane // 4


# In m8n8k4 of float16, each pair of quads has a product of its own. Their matrices are stacked.


def _first_row_of_quad(lane: Indices) -> Indices:
    return lane // 4 % 4 * 8 + lane // 16 * 4


def quad_rows(lane: Indices, index: Indices) -> tuple[Indices, Indices]:
    return _first_row_of_quad(lane) + lane % 4, index


def quad_columns(lane: Indices, index: Indices) -> tuple[Indices, Indices]:
    return _first_row_of_quad(lane) + index, lane % 4


def quad_float32(lane: Indices, index: Indices) -> tuple[Indices, Indices]:
    return _first_row_of_quad(lane) + (lane & 1) + (index & 2), (index & 5) + (lane & 2)
