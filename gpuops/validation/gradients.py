"""Checks an input's gradient against central differences of the reference."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuops.core.spec import TensorSpec
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, ValidationError
from gpuops.harness.data import Data
from gpuops.numerics.distributions import Generator, generator, log_uniform
from gpuops.numerics.dtypes import Array, compute_dtype, convert, float_info, is_float, widen
from gpuops.numerics.reference import Expectation, call_wide
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.calling import on_host
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.flattening import flatten
from gpuops.opdef.op import Op
from gpuops.validation.case import Case
from gpuops.validation.case_run import CaseRun, Evidence
from gpuops.validation.differences import FlatFunction, Jacobian, differentiate, is_mostly_smooth

_ROUNDOFFS = 64
_COARSE = 16  # times the largest slope: tails and extremes are held only to that
_DOUT = log_uniform(0.25, 2, signed=True)  # no term is too small to be missed
_TOLERANCE = Tolerance(
    ulp=1,
    signed_zero=False,
    reason=f"{_ROUNDOFFS} roundoffs of its terms, and the error of the central differences",
)


def check_gradient(op: Op, *inputs: Any, device: str | Device | None = None, seed: int = 0) -> None:
    """Raises ValidationError unless `op.grad` agrees with the reference at these inputs."""
    if not isinstance(op, Op):
        raise UsageError(f"check_gradient takes what gpuops.create returns, not {op!r}")
    if not isinstance(seed, int | np.integer):
        raise UsageError(f"the seed is a whole number, not {seed!r}")
    operator, attrs, tensors, _ = flatten(op._operator, op.attrs, inputs)
    arrays = on_host(operator, tensors)
    hosts = dict(zip(operator.input_names, arrays, strict=True))
    specs = [TensorSpec(x.shape, x.dtype) for x in arrays]
    pairs = zip(hosts, operator.gradients_for(specs, attrs), strict=True)
    if not (names := [name for name, gradient in pairs if gradient]):
        raise UsageError(f"{op.name} has no gradient to check for these inputs")
    dtypes, shapes = zip(*((x.dtype, x.shape) for x in arrays), strict=True)
    for name in names:
        given = Data("given", lambda *_: arrays)
        case = Case(operator, dtypes, shapes, given, tuple(attrs.items()), gradient_of=name)
        run_gradient_case(case, hosts, get_device(device), seed)


def run_gradient_case(
    case: Case, hosts: Mapping[str, Array], device: Device, seed: int
) -> Evidence:
    run = set_up_gradient(case, hosts, device, seed)
    result = run.launch(run.run_plan)
    try:
        return run.judge(result)
    except ValidationError as error:
        error.args = (f"{case.operator.name}'s gradient for {case.gradient_of}: {error}",)
        raise


def set_up_gradient(case: Case, hosts: Mapping[str, Array], device: Device, seed: int) -> CaseRun:
    """Draws the outputs' gradients too. They are 0 where an output is near a kink."""
    rng, outputs = generator(seed, case.id, "dout"), case.output_specs
    x, sizes = hosts[str(case.gradient_of)], [math.prod(spec.shape or ()) for spec in outputs]
    if not (x.size and sum(sizes)):
        raise UsageError(f"{case.operator.name}: an empty tensor leaves no gradient to check")
    with np.errstate(all="ignore"):
        jacobian = _jacobian(case, hosts, rng)
        masks = np.split(jacobian.is_smooth, np.cumsum(sizes)[:-1])
        douts = [_draw_dout(spec, mask, rng) for spec, mask in zip(outputs, masks, strict=True)]
        expected = _expectation(case, x, jacobian, douts)
    names = ["dout"] if len(douts) == 1 else [f"dout{i}" for i in range(len(douts))]
    inputs = {**hosts, **dict(zip(names, douts, strict=True))}
    return CaseRun(case, inputs, {f"d{case.gradient_of}": expected}, device, seed)


def _jacobian(case: Case, hosts: Mapping[str, Array], rng: Generator) -> Jacobian:
    name, operator = str(case.gradient_of), case.operator
    attrs = operator.attrs_for_reference(case.op.attrs, case.dtype)
    wide = {input_name: widen(values) for input_name, values in hosts.items()}

    # An extreme domain may need the range of a long double. The results are still float64.
    is_extended = case.is_coarse and operator.reference_in == "extended" and case.dtype == "float64"
    precision = np.longdouble if is_extended else np.float64
    with_attrs = partial(operator.reference, **attrs)

    def reference(x: Array) -> Array:
        results = call_wide(with_attrs, (wide | {name: x}).values(), precision)
        # One that works in float32 is that much noisier.
        is_single = np.float32 in [result.dtype.type for result in results]
        flat = np.concatenate(results, axis=None)
        return flat.astype(np.float32 if is_single else np.float64, copy=False)

    x, rows = wide[name], None
    if isinstance(operator, Elementwise):
        (output,) = case.output_specs
        rows = np.broadcast_to(np.arange(x.size).reshape(x.shape), output.shape or ())
    jacobian = differentiate(reference, x, rows, rng, is_mixed=case.is_coarse)
    if not (case.is_coarse or is_mostly_smooth(jacobian)) and np.isinf(reference(x)).any():
        jacobian = differentiate(_less_constants(reference, x), x, rows, rng, is_mixed=False)
    if not (case.is_coarse or is_mostly_smooth(jacobian)):
        raise ValidationError(
            f"{operator.name}'s gradient for {name} cannot be checked: most of these inputs are "
            "at a kink, a jump or a pole of the reference, or give no finite result"
        )
    return jacobian


def _less_constants(reference: FlatFunction, x: Array) -> FlatFunction:
    """An infinity that not even NaNs in x change, as the maximum of nothing, has a slope of 0."""
    results = reference(x)
    is_constant = np.isinf(results) & (results == reference(np.full_like(x, np.nan)))
    return lambda near: np.where(is_constant, 0, reference(near))


def _draw_dout(spec: TensorSpec, is_smooth: Array, rng: Generator) -> Array:
    values = np.zeros(is_smooth.size, spec.dtype)
    if is_float(spec.dtype):
        values[is_smooth] = _DOUT.sample(values.shape, spec.dtype, rng)[is_smooth]
    return values.reshape(spec.shape or ())


def _expectation(case: Case, x: Array, jacobian: Jacobian, douts: Sequence[Array]) -> Expectation:
    weights = np.concatenate([widen(dout).astype(np.float64).ravel() for dout in douts])
    rows, scales = jacobian.rows, jacobian.scales + jacobian.curvature

    def total(terms: Array) -> Array:
        flat = np.where(weights != 0, terms, 0).reshape(-1)
        return np.bincount(rows.reshape(-1), flat, x.size).reshape(x.shape)

    infos = [float_info(compute_dtype(a.dtype)) for a in (x, *douts) if is_float(a.dtype)]
    roundoff = max(float(info.eps) for info in infos) / 2
    floor = max(float(info.smallest_normal) for info in infos)
    if case.is_coarse:
        floor += _COARSE * np.abs(jacobian.slopes[:, jacobian.is_smooth]).max(initial=0)
    roundoffs = _ROUNDOFFS + np.sqrt(total(jacobian.dependence))  # a long sum adds its own
    bound = roundoff * roundoffs * total(np.abs(weights) * (scales + floor))
    bound += total(np.abs(weights) * jacobian.errors)
    exact = total(weights * jacobian.slopes)

    is_checked = np.zeros(x.size, bool)
    is_checked[rows] = True
    # Even 0 times a slope that does not exist may give anything. So may one that nearly overflows.
    is_wild = ~(np.abs(jacobian.slopes) + jacobian.errors < float(infos[0].max) / 1024)
    if case.is_coarse:
        # A slope that is mostly error may hide two kinks a ULP apart, or a step that is too long.
        is_lost = (jacobian.slopes != 0) & (np.abs(jacobian.slopes) <= 100 * jacobian.errors)
        is_wild |= is_lost | ~jacobian.is_smooth
    is_checked[rows[is_wild]] = False
    is_open = ~is_checked.reshape(x.shape)
    return Expectation(convert(exact, x.dtype), _TOLERANCE, np.asarray(bound), is_open, exact)
