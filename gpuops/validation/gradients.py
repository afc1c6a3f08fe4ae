"""Checks an input's gradient against central differences of the reference."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.calling import as_operands
from gpuops.core.elementwise import Elementwise
from gpuops.core.op import Op
from gpuops.core.plan import Plan
from gpuops.core.reference import Expectation
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, ValidationError
from gpuops.numerics.distributions import Generator, generator, log_uniform
from gpuops.numerics.dtypes import (
    Array,
    compute_dtype,
    convert,
    float_info,
    is_float,
    widen,
)
from gpuops.numerics.tolerance import Tolerance
from gpuops.validation.case import Case
from gpuops.validation.compare import Worst
from gpuops.validation.data import Data
from gpuops.validation.differences import STEPS, Slopes, central_differences, step_sizes
from gpuops.validation.trial import Trial

_ROUNDOFFS = 64
_MAX_SAMPLED, _MAX_JACOBIAN = 64, 1 << 22
_DOUT = log_uniform(0.25, 2, signed=True)  # no term is too small to be missed
_TOLERANCE = Tolerance(
    ulp=1,
    signed_zero=False,
    reason=f"{_ROUNDOFFS} roundoffs of its terms, and the error of the central differences",
)


class _Jacobian(NamedTuple):
    """Its last axis runs over the outputs' elements. `rows` says whose slope each entry is."""

    slopes: Slopes
    rows: Array  # flat positions in the input


def check_gradient(
    op: Op, *inputs: ArrayLike, device: str | Device | None = None, seed: int = 0
) -> None:
    """Raises ValidationError unless `op.grad` agrees with the reference at these inputs."""
    if not isinstance(op, Op):
        raise UsageError(f"check_gradient takes what gpuops.create returns, not {op!r}")
    operator = op._operator
    arrays = [e.get() if isinstance(e, Tensor) else e for e in as_operands(operator, inputs)]
    hosts = dict(zip(operator.input_names, arrays, strict=True))
    specs = [TensorSpec(each.shape, each.dtype) for each in arrays]
    pairs = zip(hosts, operator.gradients_for(specs, op.attrs), strict=True)
    if not (names := [name for name, gradient in pairs if gradient]):
        raise UsageError(f"{op.name} has no gradient to check for these inputs")
    dtypes, shapes = zip(*((each.dtype, each.shape) for each in arrays), strict=True)
    for name in names:
        given = Data("given", lambda *_: arrays)
        case = Case(operator, dtypes, shapes, given, tuple(op.attrs.items()), gradient_of=name)
        run_gradient_case(case, hosts, get_device(device), seed)


def run_gradient_case(
    case: Case, hosts: Mapping[str, Array], device: Device, seed: int
) -> Worst | None:
    name, attrs = str(case.gradient_of), case.op.attrs
    gradient = case.operator.gradients_for(case.specs, attrs)[list(hosts).index(name)]
    assert gradient
    trial = set_up_gradient(case, hosts, device, seed)
    trial.configure(lambda inputs, outputs: Plan(gradient, attrs, inputs, outputs)).run()
    try:
        return trial.judge()
    except ValidationError as error:
        raise ValidationError(f"{case.operator.name}'s gradient for {name}: {error}") from None


def set_up_gradient(case: Case, hosts: Mapping[str, Array], device: Device, seed: int) -> Trial:
    """Draws the outputs' gradients too. They are 0 where an output is near a kink."""
    rng, outputs = generator(seed, case.id, "dout"), case.op.infer(*case.specs)
    x, sizes = hosts[str(case.gradient_of)], [math.prod(each.shape or ()) for each in outputs]
    if not (x.size and sum(sizes)):
        raise UsageError(f"{case.operator.name}: an empty tensor leaves no gradient to check")
    with np.errstate(all="ignore"):
        (slopes, rows), is_smooth = _smooth_jacobian(case, hosts, rng)
    douts = [
        convert(widen(_DOUT.sample((size,), spec.dtype, rng)) * smooth, spec.dtype)
        if is_float(spec.dtype)
        else np.zeros(size, spec.dtype)
        for spec, size, smooth in zip(
            outputs, sizes, np.split(is_smooth, np.cumsum(sizes)[:-1]), strict=True
        )
    ]
    weights = np.concatenate([widen(each).astype(np.float64) for each in douts])

    def total(terms: Array) -> Array:
        flat = np.where(weights != 0, terms, 0).reshape(-1)
        return np.bincount(rows.reshape(-1), flat, x.size).reshape(x.shape)

    with np.errstate(all="ignore"):
        narrowest = min(float_info(compute_dtype(x.dtype)).nmant, *_digits(outputs))
        roundoffs = _ROUNDOFFS + np.sqrt(total(np.ones(rows.shape)))  # a long sum adds its own
        bound = 2.0 ** -(narrowest + 1) * roundoffs * total(np.abs(weights) * slopes.scales)
        bound = bound + total(np.abs(weights) * slopes.errors)
        values = convert(total(weights * slopes.values), x.dtype)
    # Even 0 times a slope that does not exist may give anything.
    is_checked = np.zeros(x.size, bool)
    is_checked[rows] = True
    is_checked[rows[~np.isfinite(slopes.errors)]] = False

    names = ["dout"] if len(douts) == 1 else [f"dout{i}" for i in range(len(douts))]
    shaped = (each.reshape(spec.shape or ()) for each, spec in zip(douts, outputs, strict=True))
    expected = Expectation(values, _TOLERANCE, np.asarray(bound), ~is_checked.reshape(x.shape))
    inputs = {**hosts, **dict(zip(names, shaped, strict=True))}
    return Trial(case, inputs, {f"d{case.gradient_of}": expected}, device, seed)


def _digits(outputs: Sequence[TensorSpec]) -> Iterator[int]:
    return (float_info(compute_dtype(each.dtype)).nmant for each in outputs if is_float(each.dtype))


def _smooth_jacobian(
    case: Case, hosts: Mapping[str, Array], rng: Generator
) -> tuple[_Jacobian, Array]:
    """With the first step that leaves most outputs smooth, and which those are."""
    name, operator = str(case.gradient_of), case.operator
    attrs = operator.attrs_for_reference(case.op.attrs, case.dtype)

    def reference(x: Array) -> Array:
        arguments = (x.copy() if each == name else widen(hosts[each]) for each in hosts)
        result = operator.reference(*arguments, **attrs)
        parts = result if isinstance(result, tuple) else (result,)
        return np.concatenate([np.asarray(each, np.float64).reshape(-1) for each in parts])

    x = widen(hosts[name])
    for share in STEPS:
        steps = step_sizes(x, share)
        if isinstance(operator, Elementwise):
            jacobian = _all_at_once(reference, x, steps, case.op.infer(*case.specs)[0].shape or ())
        else:
            jacobian = _one_by_one(reference, x, steps, rng)
        is_smooth = np.asarray(jacobian.slopes.is_smooth.all(axis=0))
        if 2 * is_smooth.sum() >= is_smooth.size:
            return jacobian, is_smooth
    raise ValidationError(
        f"{operator.name}'s gradient for {name} cannot be checked: at most of these inputs the "
        "reference is not smooth. The first domain must lie mostly away from kinks and poles."
    )


def _all_at_once(
    reference: Callable[[Array], Array], x: Array, steps: Array, output: Shape
) -> _Jacobian:
    """Each output depends on one element of x, so all of x can move together."""
    rows = np.broadcast_to(np.arange(x.size).reshape(x.shape), output).reshape(1, -1)
    slopes = central_differences(
        lambda k: reference(np.asarray(x + k * steps))[None], steps.reshape(-1)[rows]
    )
    return _Jacobian(slopes, rows)


def _one_by_one(
    reference: Callable[[Array], Array], x: Array, steps: Array, rng: Generator
) -> _Jacobian:
    """For the first element, the last, and a sample of the others."""
    centre = reference(x)
    count = max(min(_MAX_SAMPLED, _MAX_JACOBIAN // max(centre.size, x.size)), 2)
    chosen = np.unique([0, x.size - 1, *rng.permutation(x.size)[: count - 2]])

    def moved(k: int) -> Array:
        results = np.tile(centre, (chosen.size, 1))
        for row, position in enumerate(chosen if k else ()):
            near = x.copy()
            near.flat[position] += k * steps.flat[position]
            results[row] = reference(near)
        return results

    slopes = central_differences(moved, steps.reshape(-1)[chosen, None])
    return _Jacobian(slopes, np.broadcast_to(chosen[:, None], slopes.values.shape))
