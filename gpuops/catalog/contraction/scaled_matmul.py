"""The product of float8 matrices, with scales as PyTorch's `_scaled_mm` takes them."""

import math
from typing import Any

import numpy as np

from gpuops.catalog.common import whole_numbers
from gpuops.catalog.contraction.bounds import gemm_roundings, sum_error
from gpuops.catalog.contraction.gemm import Gemm, split_k
from gpuops.catalog.contraction.product import Product
from gpuops.catalog.contraction.tiles import TILE_NAMES
from gpuops.core.kernel import Step, in_turn
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand
from gpuops.engines.elementwise import Formula, bind_formula
from gpuops.errors import ShapeError
from gpuops.numerics.derived_tolerances import overflow_threshold, roundoff
from gpuops.numerics.distributions import log_uniform, normal, random_bits, special_values, uniform
from gpuops.numerics.dtypes import FLOAT8S, FLOATS, Array, DType
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.gradient import NoGradient
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated

_FLOAT16, _BFLOAT16, _FLOAT32 = _RESULTS = FLOATS[:3]
_SCALE = Formula("scale", "total * (scale_a * scale_b)", ("total", "scale_a", "scale_b"))


def _matrix(name: str, spec: TensorSpec) -> Shape:
    if spec.shape is not None and len(spec.shape) != 2:
        raise ShapeError(f"{name} must be a matrix, but has the shape {spec.shape}")
    return spec.shape or (UNKNOWN, UNKNOWN)


def _scaled_extent(name: str, scale: TensorSpec, axis: int, extent: int) -> int:
    """The result's extent along that axis, which a scale for each row or column may reveal."""
    if scale.shape is None or (len(scale.shape) <= 2 and set(scale.shape) <= {1, UNKNOWN}):
        return extent
    is_along = len(scale.shape) == 2 and scale.shape[1 - axis] in (1, UNKNOWN)
    if is_along and extent in (scale.shape[axis], UNKNOWN):
        return scale.shape[axis]
    what, shape = ("column", (1, extent)) if axis else ("row", (extent, 1))
    raise ShapeError(
        f"{name} must hold one number, or have the shape {shape} with one for each {what}, "
        f"but has the shape {scale.shape}"
    )


def _shape(
    a: TensorSpec, b: TensorSpec, scale_a: TensorSpec, scale_b: TensorSpec, dtype: DType
) -> TensorSpec:
    (rows, inner_a), (inner_b, columns) = _matrix("a", a), _matrix("b", b)
    if inner_a != inner_b and UNKNOWN not in (inner_a, inner_b):
        raise ShapeError(
            f"cannot multiply the shapes {a.shape} and {b.shape}: "
            f"the inner extents {inner_a} and {inner_b} differ"
        )
    rows = _scaled_extent("scale_a", scale_a, 0, rows)
    return TensorSpec((rows, _scaled_extent("scale_b", scale_b, 1, columns)), dtype)


def _scale(scale_a: Array, scale_b: Array) -> Array:
    return np.asarray(scale_a * scale_b).astype(np.float32).astype(np.float64)


def _scaled_matmul(a: Array, b: Array, scale_a: Array, scale_b: Array, dtype: DType) -> Array:
    return np.asarray(a @ b * _scale(scale_a, scale_b))


def _sum_error(a: Array, b: Array) -> Array:
    """Of the sum before it is scaled, whose factors are widened to float16. It cannot overflow."""
    (rows, terms), (_, columns) = a.shape, b.shape
    span = terms + -terms % 16  # the kernel reorders each 16 terms
    roundings = gemm_roundings(_FLOAT16, False, terms, span, split_k(rows * columns, terms))
    return sum_error(np.matmul, _FLOAT16, roundings, [a, b])


def _bound(_: DType, a: Array, b: Array, scale_a: Array, scale_b: Array, dtype: DType) -> Array:
    """The tolerance's one ULP covers the rounding of the scaled sum."""
    return np.asarray(_sum_error(a, b) * np.abs(_scale(scale_a, scale_b)) * (1 + roundoff(dtype)))


def _exempt(_: DType, a: Array, b: Array, scale_a: Array, scale_b: Array, dtype: DType) -> Array:
    """Where the sum's error decides whether the result overflows, or an infinite one's sign."""
    top = float(overflow_threshold(dtype))
    if math.prod(np.abs(x).max(initial=0) for x in (a, b, scale_a, scale_b)) * len(b) < top / 2:
        return np.zeros((), bool)
    size, scale = np.abs(a @ b), np.abs(_scale(scale_a, scale_b))
    error = _sum_error(a, b) + roundoff(dtype) * size
    return np.asarray(
        ((size + error) * scale >= top) & ~((size - error) * scale > top) & (size < np.inf)
    )


def _gemm(a: Tensor, b: Tensor, out: Tensor) -> Gemm:
    operands = [Operand.broadcast(tensor, 2) for tensor in (out, a, b)]
    (out_m, out_n), (a_m, a_k), (b_k, b_n) = (operand.strides for operand in operands)
    strides = (out_m, a_m, 0), (out_n, 0, b_n), (0, a_k, b_k)
    rows, columns, depth = map(Dimension, (*out.shape, a.shape[1]), strides)
    return Gemm(operands, rows, columns, depth)


def _bind(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out: Tensor, **_: Any) -> Step:
    by_row, by_column = scales = [Operand.broadcast(scale, 2) for scale in (scale_a, scale_b)]
    if (gemm := _gemm(a, b, out)).split.slices == 1:
        strides = np.int64(by_row.strides[0]), np.int64(by_column.strides[1])
        return gemm.bind("scaled_product", scale_a, strides[0], scale_b, strides[1])

    totals = Tensor(out.shape, _FLOAT32, device=out.device)
    gemm = _gemm(a, b, totals)
    along = zip(gemm.rows.strides, gemm.columns.strides, gemm.depth.strides, strict=True)
    operands = [op._replace(strides=steps) for op, steps in zip(gemm.operands, along, strict=True)]
    product = Product((*out.shape, a.shape[1]), *operands).bind()
    scaling = bind_formula(_SCALE, Operand.broadcast(out, 2), [gemm.operands[0], *scales])
    return in_turn(product, scaling, scratch=[totals])


def _path(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out: Tensor, **_: Any) -> str:
    gemm = _gemm(a, b, out)
    return "sliced" if gemm.split.slices > 1 else gemm.tile.name


def _setup(rows: int, depth: int, columns: int, **attrs: Any) -> Setup:
    return Setup((rows, depth), (depth, columns), (rows, 1), (1, columns), **attrs)


def _shapes(shape: Shape) -> list[Setup]:
    if len(shape) != 2:
        return [_setup(3, *shape, 2)] if len(shape) == 1 and shape[0] <= 1 << 17 else []
    rows, depth = shape
    return [
        _setup(rows, depth, 12),
        Setup(shape, (depth, 8), (), (1,)),
        Setup(shape, (depth, 1), (1, 1), (1, 1)),
    ]


_SCALES = uniform(0.25, 2)
_ANY_SCALE = log_uniform(1e-25, 1e25, signed=True)

SCALED_MATMUL = Templated(
    "scaled_matmul",
    doc="The product of two float8 matrices, times a scale for each, or for each row and column.",
    prepare=_bind,
    shape_rule=_shape,
    inputs=[
        "a",
        Input("b", dtypes=FLOAT8S),
        *(Input(name, dtypes=[_FLOAT32], domain=_SCALES) for name in ("scale_a", "scale_b")),
    ],
    dtypes=FLOAT8S,
    attrs={"dtype": Attr(np.dtype, _FLOAT32, choices=_RESULTS, doc="of the result")},
    reference=_scaled_matmul,
    # All combinations of four inputs' special values would be too many, so these draw them.
    domain=[
        *({"a": own, "b": own} for own in (normal(), uniform(0.25, 1), whole_numbers(-2, 2))),
        {"a": log_uniform(), "b": log_uniform(), "scale_a": _ANY_SCALE, "scale_b": _ANY_SCALE},
        {"a": random_bits(), "b": random_bits()},
        {"a": normal(), "b": normal(), "scale_a": special_values(), "scale_b": special_values()},
    ],
    domain_only=True,
    tolerance=Tolerance(
        ulp=1,
        bound=_bound,
        exempt=_exempt,
        signed_zero=False,
        reason="the error of a sum of products in float32, times the scales",
    ),
    gradient=NoGradient("float8 cannot hold one; as in PyTorch, the caller scales each pass anew"),
    shapes=_shapes,
    edges=[
        # Small tiles: whole ones, and ragged ones that go round all the stages.
        _setup(64, 128, 64),
        _setup(65, 500, 67, dtype=_BFLOAT16),
        # Large tiles, ragged both ways, and split-K.
        _setup(65, 40, 31 * 256 + 8, dtype=_BFLOAT16),
        _setup(5, 777, 9, dtype=_FLOAT16),
    ],
    large=[_setup(257, 1100, 520, dtype=_BFLOAT16)],  # split-K on large tiles
    paths=[*TILE_NAMES, "sliced"],
    path_of=_path,
    inputs_at=lambda index, *shapes: [index[:1], (), (), ()],
)
