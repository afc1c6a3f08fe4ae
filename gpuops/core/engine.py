"""The elementwise engine: picks the fastest traversal for some tensors, and builds its kernel."""

import pathlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuops.core.cuda_source import CUDA_FOLDER, c_type, instantiate
from gpuops.core.kernel import BoundKernel, Kernel, sibling
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    PATHS,
    VECTOR_BYTES,
    Dimension,
    Operand,
    Path,
    choose_index_bits,
    choose_path,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.numerics.dtypes import DType, compute_dtype, unsigned_dtype

_THREADS = 256


class Formula(NamedTuple):
    """The scalar mathematics, which knows nothing of memory."""

    name: str
    expression: str
    inputs: tuple[str, ...]
    preamble: str | pathlib.Path = ""
    typed_by: int = 0  # the input whose type the expression sees as T
    # One compile for all paths takes two thirds of the time of one each, but twice that of one.
    batched: bool = False


class Variant(NamedTuple):
    path: Path
    index_bits: int
    width: int  # the bytes of the widest operand's elements

    @property
    def lanes(self) -> int:
        """Elements in one access."""
        return 1 if self.path == "strided" else VECTOR_BYTES // self.width

    @property
    def unroll(self) -> int:
        """Accesses in flight for each thread and operand."""
        return 4 if self.path == "strided" else 2 if self.lanes <= 4 else 1


def choose_variant(operands: Sequence[Operand]) -> tuple[Variant, list[Dimension]]:
    """Takes the output first. Also gives the dimensions to walk."""
    shape, width = operands[0].tensor.shape, max(each.dtype.itemsize for each in operands)
    row, *outer = dimensions = merge_dimensions(shape, [each.strides for each in operands])
    path = choose_path(_possible_paths(operands, VECTOR_BYTES // width, row, outer))
    return Variant(path, choose_index_bits(shape, operands), width), dimensions


def bind_formula(
    formula: Formula,
    output: Operand,
    inputs: Sequence[Operand],
    constants: Mapping[str, np.generic] | None = None,
) -> BoundKernel:
    """A launch that fills `output`, which must not be empty."""
    operands, constants = [output, *inputs], constants or {}
    variant, (row, *outer) = choose_variant(operands)
    batch = PATHS if formula.batched else (variant.path,)
    kernel = _kernels(
        formula,
        tuple(each.dtype for each in operands),
        tuple((name, value.dtype) for name, value in constants.items()),
        tuple(variant._replace(path=path) for path in batch),
    )[variant]

    # The kernel counts along a row in vectors.
    vectors = Dimension(
        -(-row.extent // variant.lanes), tuple(each * variant.lanes for each in row.strides)
    )
    items = vectors.extent * (output.tensor.size // row.extent)
    arguments = (
        *(each.tensor for each in operands),
        *constants.values(),
        index_dtype(variant.index_bits).type(row.extent),
        pack_walk([vectors, *outer], variant.index_bits),
    )
    return kernel.bind((-(-items // (_THREADS * variant.unroll)),), (_THREADS,), arguments)


def bind_copy(source: Tensor, target: Tensor) -> BoundKernel:
    output, operand = (as_bits(each, target.ndim) for each in (target, source))
    return bind_formula(Formula("copy", "x", ("x",)), output, [operand])


def as_bits(tensor: Tensor, rank: int) -> Operand:
    """An operand that is only moved. As an integer it keeps a NaN's bits, and shares kernels."""
    return Operand.broadcast(tensor, rank, unsigned_dtype(tensor.dtype))


def _possible_paths(
    operands: Sequence[Operand], lanes: int, row: Dimension, outer: Sequence[Dimension]
) -> list[Path]:
    for position, (operand, stride) in enumerate(zip(operands, row.strides, strict=True)):
        repeats = stride == 0
        outer_strides = [each.strides[position] for each in outer]
        if not (repeats or (stride == 1 and operand.is_aligned(lanes, outer_strides))):
            return ["strided"]
    if outer or 0 in row.strides:
        return ["broadcast", "strided"]
    return ["contiguous", "broadcast", "strided"]


@lru_cache(maxsize=256)  # a run of every operator would otherwise keep thousands loaded
def _kernels(
    formula: Formula,
    dtypes: tuple[DType, ...],
    constants: tuple[tuple[str, DType], ...],
    variants: tuple[Variant, ...],
) -> dict[Variant, Kernel]:
    """The variants, which share an index width, from one compile."""
    output, *inputs = dtypes
    main, index_bits = inputs[formula.typed_by], variants[0].index_bits
    names = {each: f"{formula.name}_{main}_{each.path}{index_bits}" for each in variants}
    scalars = [*zip(formula.inputs, map(compute_dtype, inputs), strict=True), *constants]
    positions = range(1, len(dtypes))
    first = instantiate(
        CUDA_FOLDER / "elementwise.cu",
        names[variants[0]],
        dtypes,
        formula.preamble,
        expression=formula.expression,
        T=c_type(compute_dtype(main)),
        Out=c_type(output),
        scalars=", ".join(f"{c_type(dtype)} {name}" for name, dtype in scalars),
        Index=c_type(index_dtype(index_bits)),
        threads=_THREADS,
        operands=len(dtypes),
        parameters=", ".join(
            [
                f"{c_type(output)}* out",
                *(f"const {c_type(dtypes[i])}* in{i}" for i in positions),
                *(f"{c_type(dtype)} constant{i}" for i, (_, dtype) in enumerate(constants)),
            ]
        ),
        constants="".join(f", constant{i}" for i in range(len(constants))),
        inputs=", ".join(f"Engine::input<{i}>(in{i})" for i in positions),
        kernels="\n".join(
            f"KERNEL({name}, {each.path}, {each.lanes}, {each.unroll})"
            for each, name in names.items()
        ),
    )
    return {each: sibling(first, name) for each, name in names.items()}
