"""Many copies in one launch, for `concat` and `split`. The device's half is pieces.cu."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import strides_of
from gpuops.catalog.movement.common import Copy, bind_copies
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn
from gpuops.core.tensor import Tensor
from gpuops.core.views import planned_address
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    choose_index_bits,
    index_dtype,
    magic_divisor,
    merge_dimensions,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import as_scalar

_THREADS, _UNROLL = 256, 2
_AT_ONCE = {32: 64, 64: 32}  # by the bits of an index: what fits 4 KB, any driver's parameters
_NUMBERS = 9  # of a Piece

PATHS = ["vectors", "words", "engine"]


class _Piece(NamedTuple):
    """A copy as rows of bytes."""

    target: Tensor
    source: Tensor
    row_bytes: int
    rows: Dimension

    @property
    def word_bytes(self) -> int:
        """The widest on which every row starts."""
        addresses = map(planned_address, (self.target, self.source))
        return math.gcd(VECTOR_BYTES, *addresses, *self.rows.strides)


def _as_piece(source: Tensor, target: Tensor) -> _Piece | None:
    walk = merge_dimensions(target.shape, [strides_of(target), strides_of(source)])
    length = walk.pop(0).extent if walk[0].strides == (1, 1) else 1
    if len(walk) > 1:
        return None
    count, strides = walk[0] if walk else (1, (0, 0))
    rows = Dimension(count, tuple(stride * target.itemsize for stride in strides))
    return _Piece(target, source, length * target.itemsize, rows)


def _sort_out(copies: Iterable[Copy]) -> tuple[list[_Piece], list[Copy]]:
    """The elementwise engine gets those that are not evenly spaced rows, and one that is alone."""
    pieces = [(_as_piece(*copy), copy) for copy in copies if copy[1].size]
    batched = [piece for piece, _ in pieces if piece]
    if len(batched) < 2:
        return [], [copy for _, copy in pieces]
    return batched, [copy for piece, copy in pieces if not piece]


def path_of_first(copies: Iterable[Copy]) -> str:
    pieces, _ = _sort_out(copies)
    if not pieces:
        return "engine"
    return "vectors" if pieces[0].word_bytes == VECTOR_BYTES else "words"


@cache
def _kernel(index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"copy_pieces{index_bits}",
        Index=index_dtype(index_bits),
        threads=_THREADS,
        unroll=_UNROLL,
        pieces=_AT_ONCE[index_bits],
    )


def _bind_table(pieces: Sequence[_Piece], index_bits: int) -> BoundKernel:
    layout = [("addresses", np.uint64, 2), ("numbers", index_dtype(index_bits), _NUMBERS)]
    table, blocks = np.zeros(_AT_ONCE[index_bits], np.dtype(layout, align=True)), 0
    for position, piece in enumerate(pieces):
        word_bytes, (rows, strides) = piece.word_bytes, piece.rows
        per_row = ceil_divide(piece.row_bytes, word_bytes)
        row = (per_row, *(magic_divisor(per_row) if index_bits == 32 else (0, 0)), *strides)
        numbers = np.array([blocks, word_bytes, piece.row_bytes, rows * per_row, *row])
        table[position] = (piece.target.address, piece.source.address), numbers
        blocks += ceil_divide(rows * per_row, _THREADS * _UNROLL)
    table["numbers"][len(pieces) :, 0] = blocks
    argument = as_scalar(table.view([("pieces", table.dtype, table.size)]))
    return _kernel(index_bits).bind((blocks,), (_THREADS,), (pieces[0].target, argument))


def bind_pieces(copies: Iterable[Copy]) -> Step:
    pieces, others = _sort_out(copies)
    if not pieces:
        return bind_copies(others)
    index_bits = max(
        choose_index_bits(
            (rows, row_bytes), [Operand(target, (s, 1), target.dtype) for s in strides]
        )
        for target, _, row_bytes, (rows, strides) in pieces
    )

    @cache
    def launches() -> Step:
        """A table holds addresses, which the tensors need not have until the first run."""
        size = _AT_ONCE[index_bits]
        batches = (pieces[start : start + size] for start in range(0, len(pieces), size))
        return in_turn(*(_bind_table(batch, index_bits) for batch in batches))

    return in_turn(lambda: launches()(), bind_copies(others))
