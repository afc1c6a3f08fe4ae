"""Plans kernels in which a team of threads passes over each row. See rowwise.cuh for the rest."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.core.geometry import ceil_divide, power_of_two
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn
from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    choose_index_bits,
    count_of,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.engines.cuda_source import CUDA_FOLDER, instantiate
from gpuops.numerics.dtypes import DType, as_scalar, compute_dtype

_MIN_THREADS, _MAX_THREADS, _WARP = 128, 512, 32  # of a block
_MAX_BLOCKS = 1 << 20
_SECTOR_BYTES = 32
# A thread's, until its team is a whole block. That is 128 bytes in flight, and enough elements
# that combining over the team costs little beside them.
_SLOTS = 8
_MAX_STAGE_BYTES, _STATIC_BYTES = 192 << 10, 4 << 10
_MAX_VALUES = 4  # that one pass gathers
_MAX_INPUTS = 3
# A slice's team is two levels short of the largest, which leaves room in `sum_depth` to join them.
_SLICE_THREADS, _MAX_SLICES = 128, 256

# Dense, aligned rows; scalar loads along a row; scalar loads across neighbouring rows; and rows too
# long to stage (past 49,152 float32s, or 6,144 on an outer axis), which each pass reads again.
ROW_PATHS = ("vectors", "elements", "outer", "long")
# For a body that says how many passes it makes, such rows are split.
SPLIT_PATHS = ("vectors", "elements", "outer", "split", "outer split")


class Body(NamedTuple):
    """A struct in a header. Its fields are the attributes, and it is called with each `Row`.

    The call is a template, so that bodies with different inputs can share a header.
    """

    header: Path
    struct: str
    staged: int = 1  # the leading inputs that every pass reads
    rereads: bool = True  # whether it makes several passes, and so gains by keeping a long row
    passes: int = 0  # before it writes, at the least. With 0, its rows are never split.
    may_repeat: bool = False  # whether some rows need more. A last launch does those, unsplit.


class _Mapping(NamedTuple):
    """Of a block."""

    team: int  # the threads for each row
    teams: int
    width: int  # of its part of a row


class Rows:
    """Maps the rows that span `axes` to teams. Each operand has a stride for every axis.

    Rows too long to stage are split however many they are, so their bits depend on no other row.
    """

    def __init__(
        self,
        body: Body,
        shape: Shape,
        axes: Sequence[int],
        inputs: Sequence[Operand | None],
        output: Operand,
    ) -> None:
        self._body, self._inputs, self._output = body, inputs, output
        operands = [operand or output._replace(strides=(0,) * len(shape)) for operand in inputs]
        operands.append(output)
        self._dtype, self._width = operands[0].dtype, math.prod(shape[axis] for axis in axes)
        self._lanes = VECTOR_BYTES // self._dtype.itemsize
        self._index_bits = choose_index_bits(shape, operands)
        others = [axis for axis in range(len(shape)) if axis not in axes]
        self._rows = _merged(shape, others, operands, body.staged)
        self._columns = _merged(shape, axes if self._width else (), operands, body.staged)

        self._vectors = [self._moves_vectors(*pair) for pair in enumerate(operands)]
        staged, across, along = range(body.staged), self._rows[0], self._columns[0]
        if not all(self._vectors[k] or (k == -1 and not along.strides[k]) for k in (*staged, -1)):
            self._vectors = [False] * len(operands)
        self._is_outer = (
            not any(self._vectors)
            and across.extent > 1
            and all(abs(across.strides[k]) < abs(along.strides[k]) for k in staged)
        )
        self._whole = _Mapping(*self._block(), self._width)

    @property
    def path(self) -> str:
        if self._trips(self._whole) * self._trip_bytes(self._whole) > _MAX_STAGE_BYTES:
            return "outer " * self._is_outer + "split" if self._body.passes else "long"
        return "vectors" if any(self._vectors) else "outer" if self._is_outer else "elements"

    def _trips(self, mapping: _Mapping) -> int:
        return max(ceil_divide(mapping.width, mapping.team * self._lanes), 1)

    def _trip_bytes(self, mapping: _Mapping) -> int:
        return mapping.team * mapping.teams * self._body.staged * VECTOR_BYTES

    def _moves_vectors(self, position: int, operand: Operand) -> bool:
        along, *outer = self._columns
        starts = [dim.strides[position] for dim in (*outer, *self._rows) if dim.extent > 1]
        return (
            along.strides[position] == 1
            and not (outer and along.extent % self._lanes)
            and operand.is_aligned(VECTOR_BYTES // operand.dtype.itemsize, starts)
        )

    def _block(self) -> tuple[int, int]:
        """The threads in a team, and the teams. A warp's accesses should fill whole sectors."""
        packs = ceil_divide(self._width, self._lanes)
        wanted, min_teams = ceil_divide(packs * self._body.staged, _SLOTS), 1
        if self._is_outer:
            neighbours = _SECTOR_BYTES // self._dtype.itemsize
            min_teams = min(power_of_two(self._rows[0].extent), neighbours)
        else:
            wanted = max(wanted, min(packs, 4 if any(self._vectors) else _WARP))
        team = min(power_of_two(wanted), _MAX_THREADS // min_teams)
        return team, max(_MIN_THREADS // team, min_teams)

    def _stage(self, mapping: _Mapping) -> tuple[int, int]:
        """The trips that it holds, and the shared memory in all. Results depend on neither."""
        threads, real = mapping.team * mapping.teams, compute_dtype(self._dtype)
        for_combining = self._is_outer * threads * _MAX_VALUES * real.itemsize
        room = self._output.tensor.device.max_shared_bytes - _STATIC_BYTES - for_combining
        wanted, trip_bytes = self._trips(mapping), self._trip_bytes(mapping)
        most = min(room, _MAX_STAGE_BYTES) // trip_bytes
        is_kept = self._body.rereads and mapping is self._whole and wanted <= most
        trips = wanted if is_kept else min(wanted, _SLOTS // self._body.staged, most)
        return trips, trips * trip_bytes + for_combining

    def bind(self, *attributes: np.generic) -> Step:
        """Takes the fields of the body's struct."""
        if not self.path.endswith("split"):
            return self._launch(self._whole, attributes)
        body, team, teams = self._body, min(self._whole.team, _SLICE_THREADS), self._whole.teams
        piece = team * self._lanes * _SLOTS // body.staged
        sliced = _Mapping(team, teams, piece * ceil_divide(self._width, piece * _MAX_SLICES))
        rows = ceil_divide(count_of(self._rows), teams) * teams  # a block's spare teams write too
        shape = body.passes + 1, _MAX_VALUES, rows, self._slices(sliced)
        partials = Tensor(shape, compute_dtype(self._dtype), device=self._output.tensor.device)
        mappings = [sliced] * (body.passes + 1) + [self._whole] * body.may_repeat
        launches = (self._launch(m, attributes, partials, at) for at, m in enumerate(mappings))
        return in_turn(*launches, scratch=[partials])

    def _slices(self, mapping: _Mapping) -> int:
        return ceil_divide(self._width, mapping.width) if self._width else 1

    def _launch(
        self,
        mapping: _Mapping,
        attributes: Sequence[np.generic],
        partials: Tensor | None = None,
        known_passes: int = 0,
    ) -> BoundKernel:
        bits, (trips, shared), (team, teams, _) = self._index_bits, self._stage(mapping), mapping
        vectors = sum(flag << k for k, flag in enumerate(self._vectors))
        split = mapping.width, partials.shape[-1] if partials else 0, known_passes
        words = map(index_dtype(bits).type, (self._width, trips, vectors, self._is_outer, *split))
        layout = struct(pack_walk(self._rows, bits), pack_walk(self._columns, bits), *words)
        inputs: list[Tensor | None] = [op.tensor if op else None for op in self._inputs]
        inputs += [None] * (_MAX_INPUTS - len(inputs))
        blocks, is_nested = ceil_divide(count_of(self._rows), teams), len(self._columns) > 1
        dtypes, splits_outer = (self._dtype, self._output.dtype), self.path == "outer split"
        return _kernel(self._body, *dtypes, len(self._inputs), bits, is_nested, splits_outer).bind(
            (blocks if partials else min(blocks, _MAX_BLOCKS), self._slices(mapping)),
            (teams, team) if self._is_outer else (team, teams),
            (self._output.tensor, *inputs, partials, struct(*attributes), layout),
            shared_mem=shared,
        )


def struct(*fields: np.generic) -> np.generic:
    """Laid out as C++ lays one out."""
    packed = np.zeros((), np.dtype([("", field.dtype) for field in fields], align=True))
    packed[()] = fields
    return as_scalar(packed)


def sum_depth(width: int, dtype: DType) -> int:
    """The most roundoffs that a term meets on its way into a row's sum, in any layout.

    There is a tree over a pack's lanes and one over the team. Between them, a thread adds up its
    packs with compensation, which costs 2 if it has more than one. Joining a split row's slices
    costs 1, and their teams are smaller.
    """
    lanes = VECTOR_BYTES // dtype.itemsize
    largest_team = min(power_of_two(ceil_divide(width, lanes)), _MAX_THREADS)
    return (lanes * largest_team).bit_length() - 1 + 2 * (width > lanes)


def _merged(
    shape: Shape, axes: Sequence[int], operands: Sequence[Operand], staged: int
) -> list[Dimension]:
    """The staged inputs set the order together, so that swapping two changes no sum."""
    strides = [tuple(operand.strides[axis] for axis in reversed(axes)) for operand in operands]
    order = tuple(max(map(abs, steps)) for steps in zip(*strides[:staged], strict=True))
    merged = merge_dimensions(tuple(shape[axis] for axis in reversed(axes)), [order, *strides])
    return [Dimension(dim.extent, dim.strides[1:]) for dim in merged]


@cache
def _kernel(
    body: Body,
    dtype: DType,
    out: DType,
    inputs: int,
    index_bits: int,
    is_nested: bool,
    splits_outer: bool,
) -> Kernel:
    # Room for two full blocks leaves a thread 64 registers, which the others would spill.
    is_wide = dtype.itemsize == 8 or index_bits == 64 or is_nested or splits_outer
    is_lean = not is_wide and (body.staged == 1 or not body.rereads)
    return instantiate(
        CUDA_FOLDER / "rowwise.cu",
        f"{body.struct.lower()}_{dtype}_{'nested' if is_nested else 'rows'}{index_bits}",
        body.header,
        Body=body.struct,
        T=dtype,
        Real=compute_dtype(dtype),
        Out=out,
        Index=index_dtype(index_bits),
        inputs=inputs,
        staged=body.staged,
        is_nested=str(is_nested).lower(),
        splits_outer=str(splits_outer).lower(),
        threads=_MAX_THREADS,
        blocks=2 if is_lean else 1,
    )
