"""The fixtures' limits and layouts, used as a test of yours would use them."""

import numpy as np
import pytest

import gpuops

HIGH = np.float32([1000 + 100 * 2.0**-14])  # by 100 ULP, or 0.0061


@pytest.mark.parametrize(
    ("actual", "expected", "tight", "enough"),
    [
        (HIGH, [1000], {"ulp": 99}, {"ulp": 100}),
        (HIGH, [1000], {"rtol": 5e-6}, {"rtol": 7e-6}),
        (HIGH, [1000], {"atol": 5e-3}, {"atol": 7e-3}),
        (HIGH, [1000], {"ulp": 50, "atol": 2e-3}, {"ulp": 50, "atol": 4e-3}),
        (np.float32([0]), [-0.0], {}, {"signed_zero": False}),
        (np.int32([1, 2, 3, 0]), [1, 2, 3, 4], {"mismatches": 0.2}, {"mismatches": 0.25}),
        (np.float32([np.nan]), -np.float32([np.nan]), {"bitwise": True}, {}),
    ],
)
def test_assert_matches_holds_a_result_to_its_limits(
    actual, expected, tight, enough, assert_matches
):
    assert_matches(actual, expected, **enough)
    with pytest.raises(gpuops.ValidationError):
        assert_matches(actual, expected, **tight)


def test_assert_matches_does_not_broadcast(assert_matches):
    with pytest.raises(gpuops.GpuopsError, match="shape"):
        assert_matches(np.ones((2, 3), np.float32), np.ones(3))


def test_make_tensor_lays_out_what_it_is_given(make_tensor):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = make_tensor((2, 3), "float32", fill=values, layout="transposed")
    assert tensor.strides == (4, 8)
    assert tensor.get().tolist() == tensor.host.tolist() == values.tolist()
