"""The sum of a list of tensors."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, islice

import numpy as np

from gpuops.catalog.common import NUMBERS
from gpuops.core.kernel import Step, in_turn
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.elementwise import Formula, bind_copy, bind_formula
from gpuops.numerics.derived_tolerances import EXACT, roundoff
from gpuops.numerics.dtypes import FLOATS, INTEGERS, Array, DType, compute_dtype, float_info
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated

_AT_ONCE = 4  # inputs of one launch


def _shape(xs: Sequence[TensorSpec]) -> TensorSpec:
    shapes = (x.shape for x in xs)
    return TensorSpec(reduce(partial(same_shape, "the shapes in xs"), shapes), xs[0].dtype)


def _bind_sum(terms: Sequence[Tensor], total: Tensor) -> Step:
    names = tuple(f"x{position}" for position in range(len(terms)))
    formula = Formula(f"add_{len(terms)}", " + ".join(f"wrapping({x})" for x in names), names)
    output, *inputs = (Operand.broadcast(tensor, total.ndim) for tensor in (total, *terms))
    return bind_formula(formula, output, inputs)


def _prepare(xs: Sequence[Tensor], out: Tensor) -> Step:
    """A longer list goes through a running sum in the compute type, so it too is rounded once."""
    if len(xs) <= _AT_ONCE:
        return _bind_sum(xs, out)
    running = Tensor(out.shape, compute_dtype(out.dtype), device=out.device)
    terms, steps = list(xs), []
    while len(terms) > _AT_ONCE:
        steps.append(_bind_sum(terms[:_AT_ONCE], running))
        terms[:_AT_ONCE] = [running]
    return in_turn(*steps, _bind_sum(terms, out), scratch=[running])


def _add_n(xs: Sequence[Array]) -> Array:
    if len({x.shape for x in xs}) > 1:
        raise ValueError("the shapes in xs must be equal")
    return np.asarray(reduce(np.add, xs))


def _partial_sums(xs: Sequence[Array]) -> Iterator[Array]:
    return (np.abs(total) for total in islice(accumulate(xs, np.add), 1, None))


def _error_bound(dtype: DType, xs: Sequence[Array]) -> Array:
    """Each addition is off by at most a roundoff of its result."""
    return np.asarray(sum(roundoff(dtype) * total for total in _partial_sums(xs)))


def _overflows_on_the_way(dtype: DType, xs: Sequence[Array]) -> Array:
    info = float_info(compute_dtype(dtype))
    edge = float(info.max) * (1 - len(xs) * float(info.eps))
    is_past = np.zeros(xs[0].shape, bool)
    for total in _partial_sums(xs[:-1]):
        is_past |= np.isfinite(total) & (total > edge)
    return np.asarray(is_past & ~np.isnan(_add_n(xs)))


_ROUNDED = Tolerance(
    ulp=1,
    bound=_error_bound,
    exempt=_overflows_on_the_way,
    reason="a roundoff of each partial sum, unless one overflows",
)

ADD_N = Templated(
    "add_n",
    doc="The sum of a list of tensors of one shape, from left to right.",
    prepare=_prepare,
    shape_rule=_shape,
    inputs=[Input("xs", kind="list")],
    dtypes=NUMBERS,
    reference=_add_n,
    reference_in="extended",
    tolerance=dict.fromkeys(FLOATS, _ROUNDED) | dict.fromkeys(INTEGERS, EXACT),
    gradient=lambda xs, dout, dx, member: bind_copy(dout, dx)(),
    shapes=lambda shape: [Setup([shape] * 3)],
    in_place=True,
    edges=[Setup([(5, 35)] * 9)],
    large=[Setup([(5, 35)] * count) for count in (1, 2, 4, 5, 20)],
)
