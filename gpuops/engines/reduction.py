"""The reduction engine: any axes of any layout, in a fixed order and with no atomics."""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn, sibling
from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.views import View
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    choose_index_bits,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import CUDA_FOLDER, c_type, instantiate
from gpuops.engines.stages import COLUMN_THREADS, ROW_THREADS, Stage, fastest_path, plan_stages
from gpuops.numerics.dtypes import DType, compute_dtype, is_float, unsigned_dtype


class Reducer(NamedTuple):
    """A CUDA struct as reduction.cuh describes, and the types that its header sees."""

    struct: str
    header: Path
    element: DType  # T
    real: DType
    out: DType
    state_bytes: int  # at least the size of its State
    constants: tuple[np.generic, ...] = ()  # its members, which cost no compile
    is_ordered: bool = False  # whether it is given indices, counted as in a C array

    @property
    def word(self) -> DType:
        """Of a stored state."""
        return self.real if self.real.itemsize >= 4 else np.dtype(np.uint32)

    @property
    def words(self) -> int:
        return ceil_divide(self.state_bytes, self.word.itemsize)


def summing(dtype: DType, out: DType) -> Reducer:
    """Integers are summed in 64 bits, and both signs of one width share their kernels."""
    if is_float(dtype):
        real, sign_bit = compute_dtype(dtype), 0
    else:
        sign_bit = (dtype.kind == "i") << 8 * dtype.itemsize - 1
        dtype, real, out = unsigned_dtype(dtype), np.dtype(np.uint64), np.dtype(np.uint64)
    header = CUDA_FOLDER / "sum.cuh"
    return Reducer("Sum", header, dtype, real, out, real.itemsize, (real.type(sign_bit),))


def kept_shape(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))


def spread(result: Tensor, rank: int, axes: Collection[int]) -> Operand:
    """A result, with or without its reduced axes, as repeated along them."""
    operand = Operand.broadcast(result, result.ndim)
    if result.ndim == rank:
        return operand
    own = iter(operand.strides)
    return operand._replace(strides=tuple(0 if axis in axes else next(own) for axis in range(rank)))


def stages_for(x: Tensor, axes: Collection[int], target: Shape, is_ordered: bool) -> list[Stage]:
    """`target` holds the result's stride for each axis of x."""
    source = Operand.broadcast(x, x.ndim)
    reduced = tuple(extent if axis in axes else 1 for axis, extent in enumerate(x.shape))
    positions = contiguous_strides(reduced, int(is_ordered))
    kept = merge_dimensions(kept_shape(x.shape, axes), [source.strides, target])
    terms = merge_dimensions(reduced, [source.strides, positions])
    return list(plan_stages(fastest_path(source, kept, terms), kept, terms, x.itemsize))


def bind_reduction(
    reducer: Reducer, x: Tensor, axes: Collection[int], out: Operand, *, gives_states: bool = False
) -> Step:
    """Fills `out`, which must not be empty, and has a stride for each axis of x."""
    stages = stages_for(x, axes, out.strides, reducer.is_ordered)
    index_bits = choose_index_bits(x.shape, [Operand.broadcast(x, x.ndim), out])
    return bind_stages(reducer, stages, x, out.tensor, index_bits, gives_states=gives_states)


def final_states(reducer: Reducer, x: Tensor, axes: Collection[int]) -> list[Operand]:
    """Runs at once, and gives each word of the final states, repeated along the reduced axes."""
    shape = kept_shape(x.shape, axes)
    states = Tensor(reducer.words * math.prod(shape), reducer.word, device=x.device).allocate()
    strides = contiguous_strides(shape, states.itemsize)
    starts = range(0, states.nbytes, states.nbytes // reducer.words)
    words = [Operand.broadcast(View(states, shape, strides, start), x.ndim) for start in starts]
    bind_reduction(reducer, x, axes, words[0]._replace(tensor=states), gives_states=True)()
    return words


def bind_stages(
    reducer: Reducer,
    stages: Sequence[Stage],
    x: Tensor,
    out: Tensor,
    index_bits: int,
    *,
    gives_states: bool = False,
) -> Step:
    scratch = [
        Tensor(reducer.words * stage.slices * stage.outputs, reducer.word, device=x.device)
        for stage in stages[:-1]
    ]
    sources = [(x, None), *((None, states) for states in scratch)]
    last = (None, out) if gives_states else (out, None)
    targets = [*((None, states) for states in scratch), last]
    launches = (
        _launch(reducer, stage, (*to, *source), index_bits)
        for stage, to, source in zip(stages, targets, sources, strict=True)
    )
    return in_turn(*launches, scratch=scratch)


def _launch(
    reducer: Reducer, stage: Stage, tensors: tuple[Tensor | None, ...], index_bits: int
) -> BoundKernel:
    is_columns = stage.path == "columns"
    lanes = VECTOR_BYTES // reducer.element.itemsize if is_columns else 1
    row, *outer = stage.kept
    jobs = [
        Dimension(row.extent // lanes, (*(lanes * stride for stride in row.strides), 0)),
        *(Dimension(extent, (*strides, 0)) for extent, strides in outer),
        *[Dimension(stage.slices, (0, stage.outputs, 1))] * (stage.slices > 1),
    ]
    count = stage.outputs // lanes * stage.slices
    per_block = min((COLUMN_THREADS if is_columns else ROW_THREADS) // stage.team, count)
    numbers = [stage.length, stage.outputs, stage.slices, stage.path == "rows", row.strides[1]]

    dtypes = tuple(constant.dtype for constant in reducer.constants)
    return _kernels(reducer._replace(constants=()), dtypes, index_bits)[is_columns].bind(
        (ceil_divide(count, per_block),),
        (per_block, stage.team) if is_columns else (stage.team, per_block),
        (
            *tensors,
            *reducer.constants,
            pack_indices(index_bits, *numbers),
            pack_walk(jobs, index_bits),
            pack_walk(stage.terms if stage.length else [Dimension(1, (0, 0))], index_bits),
        ),
    )


@lru_cache(maxsize=128)
def _kernels(
    reducer: Reducer, constants: tuple[DType, ...], index_bits: int
) -> tuple[Kernel, Kernel]:
    """For rows and for columns, from one compile."""
    rows, columns = (
        f"{reducer.struct}_{reducer.element}_{path}{index_bits}" for path in ("rows", "columns")
    )
    kernel = instantiate(
        CUDA_FOLDER / "reduction.cu",
        rows,
        reducer.header,
        columns_name=columns,
        Op=reducer.struct,
        T=reducer.element,
        Real=reducer.real,
        Out=reducer.out,
        Index=index_dtype(index_bits),
        state_bytes=reducer.state_bytes,
        row_threads=ROW_THREADS,
        column_threads=COLUMN_THREADS,
        parameters="".join(f"{c_type(dtype)} constant{i}, " for i, dtype in enumerate(constants)),
        arguments=", ".join(f"constant{i}" for i in range(len(constants))),
    )
    return kernel, sibling(kernel, columns)
