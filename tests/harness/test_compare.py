"""The rules of comparison, one by one."""

import math

import numpy as np
import pytest

import gpuops
from gpuops.harness.compare import compare, past_tolerance
from gpuops.harness.guarded import poison
from gpuops.numerics.distributions import specials
from gpuops.numerics.dtypes import ALL_DTYPES, FLOATS, bits, convert
from gpuops.numerics.reference import Expectation

INF, NAN, LARGEST = math.inf, math.nan, np.finfo(np.float32).max


def judge(actual, expected, dtype="float32", bound=None, **limits):
    arrays = (convert(each, np.dtype(dtype)) for each in (actual, expected))
    return compare(next(arrays), Expectation(next(arrays), gpuops.Tolerance(**limits), bound))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("value", [1.0, -1000.0, 0.0])
def test_the_limit_passes_and_one_ulp_more_fails(value, dtype):
    expected = convert([value], dtype)
    assert judge((bits(expected) + 2).view(dtype), expected, dtype, ulp=2).ok
    assert not judge((bits(expected) + 3).view(dtype), expected, dtype, ulp=2).ok


def test_there_is_no_absolute_floor_and_no_quota_unless_asked():
    assert not judge([0], [1e-30], ulp=100).ok
    assert judge([0], [1e-30], atol=1e-20).ok
    one_wrong = np.arange(200_000) == 150_000
    assert not judge(one_wrong, np.zeros(200_000)).ok
    assert judge(one_wrong, np.zeros(200_000), mismatches=1e-5).ok
    assert not judge(one_wrong, np.zeros(200_000), mismatches=1e-6).ok


def test_relative_limits_and_bounds_apply_to_each_element():
    assert judge([101, 1.01], [100, 1], rtol=0.011).ok
    assert judge([101, 2], [100, 1], rtol=0.011).wrong == 1
    assert judge([5, 5], [4, 4], bound=np.array([1.0, 0.5])).worst.position == 1
    assert not judge([5], [4], bound=np.array([NAN])).ok


@pytest.mark.parametrize("limits", [{"ulp": 2**33}, {"atol": 1e300}, {"bound": np.array([INF])}])
@pytest.mark.parametrize(
    ("actual", "expected", "why"),
    [
        (NAN, 1, "NaN matches only NaN"),
        (1, NAN, "NaN matches only NaN"),
        (INF, NAN, "NaN matches only NaN"),
        (INF, LARGEST, "an infinity matches only itself"),
        (LARGEST, INF, "an infinity matches only itself"),
        (-INF, INF, "an infinity matches only itself"),
    ],
)
def test_no_limit_excuses_a_wrong_special_value(actual, expected, why, limits):
    comparison = judge([actual], [expected], **limits)
    assert not comparison.ok
    assert why in comparison.explain("out", {})


def test_a_zero_keeps_its_sign_unless_the_bound_of_that_very_element_reaches_across():
    for limits in [{"ulp": 2**33}, {"atol": 1e300}, {"bound": np.array([0.0])}]:
        assert "the sign of zero differs" in judge([0.0], [-0.0], **limits).explain("out", {})
    assert judge([0.0, 0.0], [-0.0, -0.0], bound=np.array([1e-90, 0])).wrong == 1


def test_special_values_match_themselves():
    assert judge([-NAN, INF, -INF, -0.0], [NAN, INF, -INF, -0.0]).ok
    assert judge([0.0], [-0.0], signed_zero=False).ok
    assert not judge([-NAN], [NAN], bitwise=True).ok


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "error"),
    [("int64", 2**62 + 1, 2**62, 1), ("int8", -128, 127, 255), ("uint64", 0, 2**64 - 1, 2.0**64)],
)
def test_integers_are_exact_whatever_the_float_limits(dtype, actual, expected, error):
    comparison = judge([actual], [expected], dtype, ulp=1000, rtol=0.5)
    assert (comparison.ok, comparison.worst.error) == (False, error)


def test_a_bool_must_be_0_or_1():
    assert not judge(np.uint8([2]).view(bool), [True], "bool").ok


def test_a_wrong_shape_is_never_broadcast_away():
    with pytest.raises(gpuops.ValidationError, match=r"shape \(2,\), but float32 of shape \(1,\)"):
        judge([1, 1], [1])


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_an_unwritten_output_fails_whatever_is_expected(dtype):
    values = [
        gpuops.special_values().sample((500,), dtype),
        gpuops.random_bits().sample((500,), dtype),
    ]
    expected = np.concatenate(values + ([] if dtype == "bool" else [poison((1,), dtype)]))
    start = poison(expected.shape, dtype, expected)
    comparison = compare(
        start, Expectation(expected, gpuops.Tolerance(mismatches=0.5)), bits(start)
    )
    assert comparison.unwritten == comparison.wrong == expected.size


def test_the_explanation_gives_the_count_and_the_worst_element_with_its_inputs():
    expected = np.full((2, 70_000), 2, np.float32)
    actual = expected.copy()
    bits(actual)[[0, 1, 1], [5, 69_000, 69_001]] += np.uint32([2, 5, 3])
    inputs = {"x": np.float32([[1], [3]]), "y": np.full(70_000, 7, np.int8)}
    assert judge(actual, expected, ulp=1, reason="because").explain("out", inputs).splitlines() == [
        "3 of 140,000 elements are wrong. The worst is out[1, 69000]:",
        "  x[1, 0]    3.0 (0x40400000)",
        "  y[69000]   7",
        "  expected   2.0 (0x40000000)",
        "  actual     2.0000012 (0x40000005)",
        "  error      5 ULP",
        "  tolerance  1 ULP (because)",
    ]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("exact", "ulp", "accepted"),
    [
        (65504, 4, [65504]),
        (65519.99, 1, [65504, INF]),
        (65520, 1, [65504, INF]),
        (65536, 4, [INF]),
        (65519.99, 0, [65504]),
    ],
)
def test_just_past_the_largest_float_both_neighbours_pass(exact, ulp, accepted, sign):
    unrounded = np.array([sign * exact], np.float64)
    with np.errstate(over="ignore"):
        expected = Expectation(
            unrounded.astype("f2"), gpuops.Tolerance(ulp=ulp), unrounded=unrounded
        )
    candidates = [65504, INF, -65504, -INF, NAN]
    assert [e for e in candidates if compare(np.float16([sign * e]), expected).ok] == accepted


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("ulp", [0, 0.5, 1, 2.5, 300, 1e30])
def test_the_shortcut_by_bits_agrees_with_measuring_every_element(ulp, dtype):
    edges = bits(specials(dtype))
    near = np.concatenate([edges - 2, edges - 1, edges, edges + 1, edges + 3]).view(dtype)
    tolerance, rng = gpuops.Tolerance(ulp=ulp), np.random.default_rng(0)
    actual, expected = (each.ravel() for each in np.meshgrid(near, near))
    error, limit, _ = tolerance.measure(actual, expected)
    expectation = Expectation(expected, tolerance)
    assert np.array_equal(past_tolerance(actual, expectation), error > limit)
    assert compare(actual, expectation).wrong == np.count_nonzero(error > limit)

    right = rng.permutation(np.flatnonzero(error <= limit))
    worst = compare(actual[right], Expectation(expected[right], tolerance)).worst
    assert (worst.error, worst.position) == (error[right].max(), error[right].argmax())
