"""Every operator's cases can fail. Outputs are planted where a kernel would have written them."""

import numpy as np
import pytest

import gpuops
from gpuops.catalog import REGISTRY
from gpuops.devices.discovery import get_device
from gpuops.harness.compare import compare
from gpuops.jobs.selection import select_cases
from gpuops.numerics.dtypes import bits, convert, integer_range, is_float, widen
from gpuops.numerics.ulp import ulp_distance, ulp_size
from gpuops.validation.gradients import set_up_gradient
from gpuops.validation.runner import set_up

EDGES = ("signed_log_uniform", "bits", "special")


def trials(name, gradients):
    """Those of the declared domains: each attribute set with the first, and one with each other."""
    operator, seen = REGISTRY.find(name), set()
    cases = [case for case in select_cases([name], "quick", []) if case.data.label not in EDGES]
    cases = [case for case in cases if not case.is_coarse]
    for case in cases:
        is_first = case.data.label == cases[0].data.label
        key = case.dtype, case.data.label, case.gradient_of, is_first and case.attrs
        if bool(case.gradient_of) == gradients and key not in seen:
            seen.add(key)
            make = set_up_gradient if gradients else set_up
            yield case, make(case, case.draw(0), get_device("cpu"), 0), is_first
    if not gradients:
        assert {dtype for dtype, *_ in seen} == set(operator.dtypes)


def rejects(trial, values):
    """Plants them in the last output, and the right values in any others."""
    for name, output in trial.outputs.items():
        output.set(trial.expected[name].values)
    output.set(values)
    try:
        trial.judge(trial.read_back())
    except gpuops.ValidationError:
        return True
    return False


def around_the_limit(expected):
    """The furthest values that pass and the nearest that fail, found without `measure`."""
    values, tolerance, bound, *_ = expected
    if not is_float(values.dtype):
        lowest, highest = integer_range(values.dtype)
        step = np.where(values > (lowest + highest) // 2, -1, 1).astype(object)
        exact = values.astype(object)
        return [(exact + step * (int(tolerance.atol) + k)).astype(values.dtype) for k in (0, 1)]
    if bound is None:  # a float's bits count ULPs away from zero
        return [(bits(values) + int(tolerance.ulp) + k).view(values.dtype) for k in (0, 1)]
    size = np.abs(widen(values, np.longdouble))
    edge = size + tolerance.ulp * ulp_size(values) + np.nan_to_num(bound)
    nearest = convert(np.copysign(edge, widen(values)), values.dtype)
    within = bits(nearest) - (np.abs(widen(nearest)) > edge)
    return within.view(values.dtype), (within + 1).view(values.dtype)


def check_the_limit(case, trial, widest):
    *_, expected = trial.expected.values()
    with np.errstate(all="ignore"):
        within, past = around_the_limit(expected)
        usable = np.isfinite(widen(expected.values)) & np.isfinite(widen(past))
    if expected.is_open is not None:
        usable &= ~expected.is_open
    spot = np.zeros(usable.shape, bool)
    spot.flat[np.flatnonzero(usable)[-1]] = True
    assert not rejects(trial, np.where(spot, within, expected.values)), case.id
    assert rejects(trial, np.where(spot, past, expected.values)), case.id
    if is_float(past.dtype) and widest:
        # A tolerance so wide that nothing real lies past it would be no check either.
        usable &= expected.values != 0
        assert np.median(ulp_distance(within, expected.values)[usable]) <= widest, case.id


@pytest.mark.parametrize("name", gpuops.operators())
def test_zeros_and_a_value_just_past_the_limit_are_rejected(name):
    for case, trial, is_first in trials(name, gradients=False):
        *_, expected = trial.expected.values()
        zeros = np.zeros_like(expected.values)
        assert rejects(trial, zeros), case.id
        if is_first:  # which fills the cases of shapes and layouts, some of a few elements
            assert compare(zeros, expected).wrong > zeros.size / 10, case.id
        check_the_limit(case, trial, widest=100 if is_first else None)


@pytest.mark.parametrize("name", gpuops.operators())
def test_so_are_they_in_a_gradient(name):
    for case, trial, _ in trials(name, gradients=True):
        *_, expected = trial.expected.values()
        share = {1: 0.25, 2: 0.02, 4: 1e-4, 8: 1e-4 if case.attrs else 1e-6}[case.dtype.itemsize]
        assert rejects(trial, np.zeros_like(expected.values)), case.id
        assert rejects(trial, widen(expected.values) * (1 + share)), case.id
        check_the_limit(case, trial, widest=None)


def test_small_integers_would_leave_rmulh_unchecked():
    """So the test above has something to find."""
    small = gpuops.uniform(-100, 100).sample((1000,), "int32")
    assert not gpuops.create("rmulh").reference(small, small[::-1]).any()
