"""softmax and log_softmax."""

from functools import partial
from pathlib import Path

import numpy as np

from gpuops.catalog.row_cases import EDGES, LARGE, SPIKES
from gpuops.core.kernel import Step
from gpuops.core.shape_rules import normalise_axis
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.rowwise import SPLIT_PATHS, Body, Rows, sum_depth
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff, roundoffs_of
from gpuops.numerics.distributions import Distribution, Generator, normal
from gpuops.numerics.dtypes import FLOATS, Array, DType, compute_dtype
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated

_HEADER = Path(__file__).with_suffix(".cuh")
_FORWARD = Body(_HEADER, "Softmax", passes=2)
_BACKWARD = Body(_HEADER, "SoftmaxGradient", staged=2, passes=2)


def _shape(x: TensorSpec, axis: int) -> TensorSpec:
    normalise_axis(axis, x.shape)
    return TensorSpec(x.shape, x.dtype)


def _rows(body: Body, *tensors: Tensor, axis: int) -> Rows:
    shape = tensors[0].shape
    *inputs, output = (Operand.broadcast(tensor, len(shape)) for tensor in tensors)
    return Rows(body, shape, [axis % len(shape)], inputs, output)


def _bind(body: Body, is_log: bool, *tensors: Tensor, axis: int) -> Step:
    return _rows(body, *tensors, axis=axis).bind(np.int32(is_log))


def _parts(x: Array, axis: int) -> tuple[Array, Array, Array]:
    """d = x - max(x), its exponentials but for the peaks', and the sum of them all less 1."""
    axis = np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    d = x - np.max(x, axis, keepdims=True, initial=-np.inf)
    others = np.where(d == 0, 0, np.exp(d))
    ties = np.sum(d == 0, axis, keepdims=True) - 1
    return d, others, ties + np.sum(others, axis, keepdims=True)


def _softmax(x: Array, axis: int) -> Array:
    d, _, rest = _parts(x, axis)
    return np.asarray(np.exp(d) / (1 + rest))


def _log_softmax(x: Array, axis: int) -> Array:
    d, _, rest = _parts(x, axis)
    return np.asarray(d - np.log1p(rest))


def _error_bound(is_log: bool, dtype: DType, x: Array, axis: int) -> Array:
    """To first order in the unit roundoff u.

    Rounding d costs exp(d) |d| u of itself, or 3 |d| u where exp2 takes d times a rounded log2(e).
    The function adds its own error, which among subnormals is that many of the smallest. A peak's
    term is exact. So `rest` is off by its terms' errors and (depth + 1) u of itself, and either
    result feels that as a share of 1 + rest. softmax adds three roundings. log_softmax adds those
    of d, log1p and their difference, which never cancels.
    """
    real, u, least = compute_dtype(dtype), roundoff(dtype), min_subnormal(dtype)
    d, others, rest = _parts(x, axis)
    name, per_d = ("exp", 1) if dtype == real else ("exp2", 3)
    of_exp = roundoffs_of(name, real)
    own = u * (per_d * np.where(others > 0, -d, 0) + of_exp)
    of_terms = np.sum(own * others + of_exp * least, axis, keepdims=True)
    of_sum = (of_terms + (sum_depth(x.shape[axis], dtype) + 1) * u * rest) / (1 + rest)
    if is_log:
        of_log = (roundoffs_of("log1p", real) + 1) * (u * np.log1p(rest) + least)
        return np.asarray(of_sum + of_log - 2 * u * d)
    return np.asarray(np.exp(d) / (1 + rest) * (own + of_sum + 3 * u) + (of_exp + 1) * least)


def _shapes(shape: Shape) -> list[Setup]:
    axes = [-1, 0, 1, -2][: len(shape)]
    return [Setup(shape, axis=axis) for axis in axes]


def _draw_masked(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return np.where(rng.random(shape) < 0.7, -np.inf, rng.normal(0, 1, shape))


# Outer axes: rows left over for the last block, a whole block of members, and a row past the chip.
_OUTER_EDGES = ((2, 300, 19), (1, 2100, 3), (1, 50_001, 2))


def _declare(name: str, is_log: bool, doc: str) -> Templated:
    return Templated(
        name,
        doc=f"{doc} along an axis. Entries of -inf are masked out.",
        prepare=partial(_bind, _FORWARD, is_log),
        gradient=lambda *tensors, axis: _bind(_BACKWARD, is_log, *tensors, axis=axis)(),
        shape_rule=_shape,
        inputs=["x"],
        dtypes=FLOATS,
        attrs={"axis": Attr(int, -1)},
        reference=_log_softmax if is_log else _softmax,
        reference_in="extended",
        domain=[normal(), normal(-1000, 30), SPIKES, Distribution("masked", _draw_masked)],
        tolerance=Tolerance(
            ulp=1,
            bound=partial(_error_bound, is_log),
            signed_zero=False,
            reason="each exponential's error, from its distance to the peak, and that of their sum",
        ),
        in_place=True,
        shapes=_shapes,
        edges=[*(Setup(s, axis=-1) for s in EDGES), *(Setup(s, axis=1) for s in _OUTER_EDGES)],
        large=[*(Setup(shape, axis=-1) for shape in LARGE), Setup((250_000, 4), axis=0)],
        paths=SPLIT_PATHS,
        path_of=lambda x, out, axis: _rows(_FORWARD, x, out, axis=axis).path,
    )


OPERATORS = (
    _declare("softmax", False, "exp(x) over its sum"),
    _declare("log_softmax", True, "The logarithm of softmax"),
)
