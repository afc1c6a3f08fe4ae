"""What several families of operators share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.core.walk import VECTOR_BYTES, Operand, choose_index_bits
from gpuops.numerics.derived_tolerances import library_function
from gpuops.numerics.distributions import Distribution, Generator, Joint, typical, uniform
from gpuops.numerics.dtypes import FLOATS, INTEGERS, Array, DType, bits
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.gradient import NoGradient

NUMBERS = FLOATS + INTEGERS

STEPWISE = NoGradient("the result changes with it only in steps")
BOOL_RESULT = NoGradient("the result is a bool")


def index_bits_for(*tensors: Tensor) -> int:
    """The width of an index that reaches every element of each."""
    return max(choose_index_bits(t.shape, [Operand.broadcast(t, t.ndim)]) for t in tensors)


def strides_of(tensor: Tensor) -> Shape:
    """In elements, and 0 along an axis of one."""
    return Operand.broadcast(tensor, tensor.ndim).strides


def header(name: str) -> Path:
    return Path(__file__).with_name(name)


def from_library(
    name: str,
    reference: Callable[..., Any],
    *,
    expression: str = "",
    inputs: Sequence[str] = ("x",),
    reference_ulps: int = 1,
    **rest: Any,
) -> Elementwise:
    """A function of CUDA's maths library, held to NVIDIA's documented error."""
    return Elementwise(
        name,
        expression or f"{name}({', '.join(inputs)})",
        inputs=inputs,
        dtypes=FLOATS,
        reference=reference,
        reference_in="extended",
        tolerance=library_function(name, reference_ulps=reference_ulps),
        **rest,
    )


def maximum(x: Array, y: Array | int) -> Array:
    """NumPy's, but with -0 below +0, which it leaves open."""
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def minimum(x: Array, y: Array | int) -> Array:
    return np.where(x == y, np.where(np.signbit(x), x, y), np.minimum(x, y))


def clip(x: Array, low: Array | int, high: Array | int) -> Array:
    return minimum(maximum(x, low), high)


def whole_numbers(low: int, high: int) -> Distribution:
    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        drawn_as = dtype if dtype in INTEGERS else np.dtype(np.int64)
        return uniform(low, high).draw(rng, shape, drawn_as)

    return Distribution(f"whole({low}, {high})", draw)


def _draw_ties(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    """All inputs draw from one small pool, so they tie under any broadcasting."""
    pool = typical().sample((2,), dtypes[0], rng)
    pool = np.concatenate([pool, (bits(pool) ^ 1).view(pool.dtype)])  # and nearly tie
    return [np.asarray(pool[rng.integers(0, pool.size, shape)]) for shape in shapes]


TIES = Joint("ties", _draw_ties)


def finite_part(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def has_vectors(operand: Operand, stride: int, others: Sequence[int]) -> bool:
    """Whether it is dense along `stride`, and starts a vector at each multiple of the `others`."""
    return stride == 1 and operand.is_aligned(VECTOR_BYTES // operand.dtype.itemsize, others)


def has_rows_of_vectors(*tensors: Tensor, run: int = 0) -> bool:
    """Along the last axis. A vector also starts after each `run` elements of a row."""
    operands = (Operand.broadcast(tensor, tensor.ndim) for tensor in tensors)
    return all(has_vectors(op, op.strides[-1], [run, *op.strides[:-1]]) for op in operands)
