"""The elementwise engine: picks the fastest traversal for some tensors, and builds its kernel."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuops.core.cuda_source import CUDA_FOLDER, c_type, instantiate
from gpuops.core.kernel import BoundKernel, Kernel
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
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
    preamble: str = ""


class Variant(NamedTuple):
    path: Path
    index_bits: int
    lanes: int  # elements in one access

    @property
    def unroll(self) -> int:
        """Accesses in flight for each thread and operand."""
        return 4 if self.path == "strided" else 2 if self.lanes <= 4 else 1


def bind_formula(
    formula: Formula,
    output: Operand,
    inputs: Sequence[Operand],
    constants: Mapping[str, np.generic] | None = None,
) -> BoundKernel:
    """A launch that fills `output`, which must not be empty."""
    operands, shape, constants = [output, *inputs], output.tensor.shape, constants or {}
    row, *outer = merge_dimensions(shape, [each.strides for each in operands])
    lanes = VECTOR_BYTES // max(each.dtype.itemsize for each in operands)
    path = choose_path(_possible_paths(operands, lanes, row, outer))
    variant = Variant(path, choose_index_bits(shape, operands), 1 if path == "strided" else lanes)
    kernel = _kernel(
        formula,
        tuple(each.dtype for each in operands),
        tuple((name, value.dtype) for name, value in constants.items()),
        variant,
    )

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


@cache
def _kernel(
    formula: Formula,
    dtypes: tuple[DType, ...],
    constants: tuple[tuple[str, DType], ...],
    variant: Variant,
) -> Kernel:
    output, *inputs = dtypes
    scalars = [*zip(formula.inputs, map(compute_dtype, inputs), strict=True), *constants]
    positions = range(1, len(dtypes))
    return instantiate(
        CUDA_FOLDER / "elementwise.cu",
        f"{formula.name}_{inputs[-1]}_{variant.path}{variant.index_bits}",
        dtypes,
        preamble=formula.preamble,
        expression=formula.expression,
        Result=c_type(compute_dtype(output)),
        scalars=", ".join(f"{c_type(dtype)} {name}" for name, dtype in scalars),
        Index=c_type(index_dtype(variant.index_bits)),
        path=variant.path,
        lanes=variant.lanes,
        unroll=variant.unroll,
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
    )
