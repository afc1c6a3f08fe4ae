"""The elementwise engine: picks the fastest traversal for some tensors, and builds its kernel."""

import math
import pathlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuops.core.immediate import Immediate
from gpuops.core.kernel import BoundKernel, Kernel, sibling
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    WalkPath,
    allows_vectors,
    choose_index_bits,
    choose_path,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.engines.cuda_source import CUDA_FOLDER, c_type, instantiate
from gpuops.engines.tiling import tiled_order, tiles_allow_vectors
from gpuops.numerics.dtypes import DType, compute_dtype, unsigned_dtype

# A tiled kernel is rare and large, so it compiles alone, and only when a call needs it.
_COMMON: tuple[WalkPath, ...] = ("contiguous", "broadcast", "strided")


class Formula(NamedTuple):
    """The scalar mathematics, which knows nothing of memory."""

    name: str
    expression: str
    inputs: tuple[str, ...]
    preamble: str | pathlib.Path = ""
    typed_by: int = 0  # the input whose type the expression sees as T
    # Compiles the common paths together, in 2/3 the time of three compiles but twice that of one.
    # The suite runs all three of an operator's, and only one of a gradient's.
    batched: bool = False


class Variant(NamedTuple):
    path: WalkPath
    index_bits: int
    width: int  # the bytes of the widest operand's elements


class _Traversal(NamedTuple):
    """How a kernel maps elements to threads."""

    path: WalkPath
    threads: int
    lanes: int  # elements in one access
    unroll: int  # accesses in flight for each thread and operand

    @property
    def side(self) -> int:
        """Of a tile, in elements."""
        return math.isqrt(self.threads * self.lanes * self.unroll)

    @property
    def bounds(self) -> str:
        """Unless told that one block is enough, ptxas spills a tile to fit four."""
        return f"({self.threads}, 1)" if self.path == "tiled" else f"({self.threads})"

    def engine(self, index: str) -> str:
        if self.path == "tiled":
            return f"gpuops::Tiled<{index}, {self.lanes}, {self.side}, {self.threads}>"
        numbers = f"{self.lanes}, {self.unroll}, {self.threads}"
        return f"gpuops::Elementwise<{index}, gpuops::Path::{self.path}, {numbers}>"


def _traversal(path: WalkPath, width: int) -> _Traversal:
    if path == "strided":
        return _Traversal(path, 256, 1, 4)
    lanes = VECTOR_BYTES // width
    return _Traversal(path, 256, lanes, 2 if lanes <= 4 else 1)


def _tiles(width: int, lanes: int) -> _Traversal:
    side = 32 if width == 8 else 64
    return _Traversal("tiled", 256, lanes, side * side // (256 * lanes))


def choose_variant(operands: Sequence[Operand]) -> tuple[Variant, list[Dimension]]:
    """Takes the output first. Also gives the dimensions to walk."""
    shape, width = operands[0].tensor.shape, max(operand.dtype.itemsize for operand in operands)
    row, *outer = dimensions = merge_dimensions(shape, [operand.strides for operand in operands])
    possible: list[WalkPath] = ["strided"]
    if allows_vectors(operands, VECTOR_BYTES // width, row, outer):
        possible.insert(0, "broadcast")
        if not outer and 0 not in row.strides:
            possible.insert(0, "contiguous")
    if tiled := tiled_order(dimensions):
        possible.insert(0, "tiled")
    variant = Variant(choose_path(possible), choose_index_bits(shape, operands), width)
    return variant, tiled if tiled and variant.path == "tiled" else dimensions


def bind_formula(
    formula: Formula,
    output: Operand,
    inputs: Sequence[Operand],
    constants: Mapping[str, np.generic] | None = None,
) -> BoundKernel:
    """A launch that fills `output`, which must not be empty."""
    operands, constants = [output, *inputs], constants or {}
    (path, index_bits, width), dimensions = choose_variant(operands)
    row, *outer = dimensions
    rows = output.tensor.size // row.extent

    if path == "tiled":
        lanes, height = VECTOR_BYTES // width, outer[0].extent
        own = _tiles(width, lanes if tiles_allow_vectors(operands, lanes, dimensions) else 1)
        blocks = -(-row.extent // own.side) * -(-height // own.side) * (rows // height)
    else:
        own = _traversal(path, width)
        # The kernel counts along a row in vectors.
        vectors = -(-row.extent // own.lanes)
        dimensions = [Dimension(vectors, tuple(step * own.lanes for step in row.strides)), *outer]
        blocks = -(-vectors * rows // (own.threads * own.unroll))

    by_value = frozenset(i for i, op in enumerate(operands) if isinstance(op.tensor, Immediate))
    together = formula.batched and path in _COMMON and not by_value
    kernel = _kernels(
        formula,
        tuple(operand.dtype for operand in operands),
        tuple((name, value.dtype) for name, value in constants.items()),
        index_bits,
        tuple(_traversal(other, width) for other in _COMMON) if together else (own,),
        by_value,
    )[path]
    arguments = (
        *(operand.tensor for operand in operands),
        *constants.values(),
        index_dtype(index_bits).type(row.extent),
        pack_walk(dimensions, index_bits),
    )
    return kernel.bind((blocks,), (own.threads,), arguments)


def bind_copy(source: Tensor, target: Tensor) -> BoundKernel:
    output, operand = (as_bits(tensor, target.ndim) for tensor in (target, source))
    return bind_formula(Formula("copy", "x", ("x",)), output, [operand])


def bind_zeros(target: Tensor) -> BoundKernel:
    operand = as_bits(target, target.ndim)
    return bind_formula(Formula("zero", "0", ("unread",)), operand, [operand])


def as_bits(tensor: Tensor, rank: int) -> Operand:
    """An operand that is only moved. As an integer it keeps a NaN's bits, and shares kernels."""
    return Operand.broadcast(tensor, rank, unsigned_dtype(tensor.dtype))


@lru_cache(maxsize=256)  # a run of every operator would otherwise keep thousands loaded
def _kernels(
    formula: Formula,
    dtypes: tuple[DType, ...],
    constants: tuple[tuple[str, DType], ...],
    index_bits: int,
    traversals: tuple[_Traversal, ...],
    by_value: frozenset[int],
) -> dict[WalkPath, Kernel]:
    """A kernel for each traversal, from one compile.

    An input that goes `by_value` lies in its pointer's bytes, and the engine reads it from there.
    """
    output, *inputs = dtypes
    main, index = inputs[formula.typed_by], c_type(index_dtype(index_bits))
    names = {t: f"{formula.name}_{main}_{t.path}{index_bits}" for t in traversals}
    scalars = [*zip(formula.inputs, map(compute_dtype, inputs), strict=True), *constants]
    pointers = {i: f"const {c_type(dtype)}*" for i, dtype in enumerate(inputs, start=1)}
    sources = {i: f"in{i}" for i in pointers}
    for i in by_value:
        sources[i] = f"reinterpret_cast<{pointers[i]}>(&in{i})"
        pointers[i] += " const __grid_constant__"
    first = instantiate(
        CUDA_FOLDER / "elementwise.cu",
        names[traversals[0]],
        formula.preamble,
        uses=dtypes,
        expression=formula.expression,
        T=compute_dtype(main),
        Out=output,
        scalars=", ".join(f"{c_type(dtype)} {name}" for name, dtype in scalars),
        Index=index,
        header="tiled.cuh" if traversals[0].path == "tiled" else "elementwise.cuh",
        operands=len(dtypes),
        parameters=", ".join(
            [
                f"{c_type(output)}* out",
                *(f"{pointer} in{i}" for i, pointer in pointers.items()),
                *(f"{c_type(dtype)} constant{i}" for i, (_, dtype) in enumerate(constants)),
            ]
        ),
        constants="".join(f", constant{i}" for i in range(len(constants))),
        inputs=", ".join(f"Engine::input<{i}>({source})" for i, source in sources.items()),
        kernels="\n".join(
            f"KERNEL({name}, {t.bounds}, {t.engine(index)})" for t, name in names.items()
        ),
    )
    return {t.path: sibling(first, name) for t, name in names.items()}
