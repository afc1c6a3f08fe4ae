"""A kernel and its reference could share a mistake, so both are held to exact arithmetic."""

import re
from functools import cache, partial

import numpy as np
import pytest

import gpuops
from gpuops.catalog.common import STEPWISE
from gpuops.emulator.options import launching
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import BOOL, FLOATS, INTEGERS, compute_dtype, is_float, widen
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.reference import expectations
from tests.catalog import oracles
from tests.catalog.reals import Real, rounded
from tests.catalog.samples import ELEMENTWISE, assert_none, assert_same, differs, rows, sample

*NARROW, FLOAT64 = FLOATS
# Besides the defaults. Neither is a float32, so they show whether attributes are rounded.
ATTRIBUTES = {"leaky_relu": {"negative_slope": -0.3}, "elu": {"alpha": 1.7}}
FLOAT_OPS = [gpuops.create(name) for name in oracles.FLOATS]
FLOAT_OPS += [gpuops.create(name, **attrs) for name, attrs in ATTRIBUTES.items()]
each_float_op = pytest.mark.parametrize(
    "op", FLOAT_OPS, ids=lambda op: "-".join([op.name, *map(str, op.attrs.values())])
)


def test_every_operator_has_an_oracle_for_each_kind_of_dtype():
    tables = dict.fromkeys(FLOATS, oracles.FLOATS) | {BOOL: oracles.BOOLS}
    tables |= dict.fromkeys(INTEGERS, oracles.INTEGERS | oracles.SIZED_INTEGERS)
    lacking = {
        name
        for name, operator in ELEMENTWISE.items()
        for dtype in operator.dtypes
        if name not in oracles.CONVERSIONS and name not in tables[dtype]
    }
    assert not lacking, f"no oracle for {', '.join(sorted(lacking))}"


@cache
def exact_results(op, dtype):
    """Inputs, the exact results, and those correctly rounded."""
    inputs = sample(op.name, dtype, 32, 120)
    if op.name not in oracles.CLASSES:
        finite = np.all([np.isfinite(widen(each)) for each in inputs], axis=0)
        inputs = [each[finite] for each in inputs]
    attrs = {name: Real(rounded(each, compute_dtype(dtype))) for name, each in op.attrs.items()}
    if op.name == "floor_divide":
        attrs["compute"] = compute_dtype(dtype)
    oracle = partial(oracles.FLOATS[op.name], **attrs)
    results = [oracle(*map(Real, row)) for row in rows(inputs)]
    if op.name in oracles.COMPARISONS | oracles.CLASSES:
        return inputs, results, np.array(results, BOOL)
    return inputs, results, np.array([rounded(each, dtype) for each in results]).astype(dtype)


def shares_of_the_limit(op, inputs):
    """Splits the float64 limit into (ULPs, bound) for the reference and for the kernel."""
    ((_, limit, bound, *_),) = expectations(ELEMENTWISE[op.name], op.attrs, inputs)
    if not limit.ulp:
        return (0, None), (0, None)
    ulps = int(re.search(r"(\d+) for the reference", limit.reason)[1])
    if bound is None:
        return (ulps, None), (limit.ulp - ulps, None)
    roundoffs = int(re.match(r"(\d+) roundoffs", limit.reason)[1])
    with np.errstate(over="ignore"):
        roundoff = bound / roundoffs
        return (0, roundoff * 2 * ulps), (limit.ulp, roundoff * (roundoffs - 2 * ulps))


def assert_within(share, inputs, got, wanted):
    ulps, bound = share
    error, limit, _ = Tolerance(ulp=ulps).measure(got, wanted, bound)
    assert_none(error > limit, inputs, got, wanted, f"{ulps} ULP{' + bound' * (bound is not None)}")


@each_float_op
def test_the_float64_reference_is_within_its_allowance(op):
    inputs, _, wanted = exact_results(op, FLOAT64)
    allowance, _ = shares_of_the_limit(op, inputs)
    assert_within(allowance, inputs, op.reference(*inputs), wanted)


@each_float_op
def test_the_float64_kernel_is_within_its_part_of_the_limit(op):
    inputs, _, wanted = exact_results(op, FLOAT64)
    _, part = shares_of_the_limit(op, inputs)
    with launching(assemble=True):  # as test_builds.py needs it, which spares a second compile
        assert_within(part, inputs, op(*inputs), wanted)


@each_float_op
def test_narrower_references_are_off_by_no_more_than_float64s_error(op):
    """Tells a wrong formula from a near-tie that float64 is too short to break."""
    for dtype in NARROW:
        inputs, exact, wanted = exact_results(op, dtype)
        got = op.reference(*inputs)
        wrong = differs(got, wanted)
        if ELEMENTWISE[op.name].tolerances[dtype].ulp:
            for i in np.flatnonzero(wrong):
                near = [rounded(exact[i] * (1 + sign * 2**-50), dtype) for sign in (-1, 1)]
                wrong[i] = differs(got[[i, i]], np.array(near, dtype)).all()
        assert_none(wrong, inputs, got, wanted, dtype)


@pytest.mark.parametrize("name", oracles.INTEGERS | oracles.SIZED_INTEGERS)
def test_integer_references_are_exact(name):
    for dtype in INTEGERS:
        info, rng = np.iinfo(dtype), generator(0, name, dtype.name)
        # Small operands are the shift counts, exponents and divisors that matter.
        small = rng.integers(max(info.min, -9), 70, (len(ELEMENTWISE[name].inputs), 60), dtype)
        inputs = [
            np.concatenate([each, more.astype(each.dtype)])
            for each, more in zip(sample(name, dtype, 30, 256), small, strict=True)
        ]
        oracle = oracles.INTEGERS.get(name) or partial(oracles.SIZED_INTEGERS[name], info=info)
        wanted = [oracles.wrap(oracle(*row), info) for row in rows(inputs)]
        got = gpuops.create(name).reference(*inputs)
        assert got.dtype == (BOOL if name in oracles.COMPARISONS else dtype)
        assert_same(inputs, got, wanted, dtype)


@pytest.mark.parametrize("name", oracles.BOOLS)
def test_bool_references_are_exact(name):
    count = len(ELEMENTWISE[name].inputs)
    inputs = list(np.indices([2] * count).reshape(count, -1).astype(BOOL))
    wanted = [oracles.BOOLS[name](*row) for row in rows(inputs)]
    assert_same(inputs, gpuops.create(name).reference(*inputs), wanted)


@pytest.mark.parametrize(
    ("name", "stepwise"),
    [
        (name, each)
        for name, operator in ELEMENTWISE.items()
        for each, rule in operator.gradients.items()
        if rule is STEPWISE
    ],
)
def test_a_stepwise_input_has_no_slope(name, stepwise):
    """A nudge of 2^-30 would show any slope in float64, and all but never crosses a step."""
    op, names = gpuops.create(name), ELEMENTWISE[name].input_names
    inputs = dict(zip(names, generator(0, name).normal(0, 4, (len(names), 2000)), strict=True))
    before = op.reference(*inputs.values())
    assert is_float(before.dtype)
    for factor in (1 - 2**-30, 1 + 2**-30):
        nudged = inputs | {stepwise: inputs[stepwise] * factor}
        assert_same(inputs.values(), op.reference(*nudged.values()), before)
