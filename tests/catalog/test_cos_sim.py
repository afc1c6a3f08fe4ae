import mpmath
import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.catalog import REGISTRY
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import FLOATS, convert, float_info, widen
from gpuops.opdef.reference import expectations


@pytest.mark.parametrize(
    ("x", "y", "attrs", "expected"),
    [
        ([3, 4], [4, 3], {}, 0.96),
        ([3, 4], [-3, -4], {"scale": 3.3}, -3.3),
        ([0, 0], [1, 2], {}, 0),
        ([0, 0], [0, 0], {"eps": 1e-200}, 0),
        ([], [], {}, 0),
        ([3, 4], [30, 40], {"eps": 10}, 0.5),
        ([3e-12, 4e-12], [3, 4], {}, 5e-4),
        ([3e-25, 4e-25], [3e-25, 4e-25], {}, 25e-34),
        ([3e-40, 0], [1, 0], {"eps": 0, "scale": 1e38}, 1e38),
        ([0, 0], [1, 2], {"eps": 0}, np.nan),
        ([np.inf, 1], [1, 1], {}, np.nan),
    ],
)
def test_known_values(x, y, attrs, expected, assert_matches):
    op = gpuops.create("cos_sim", **attrs)
    assert_matches(op(np.float32(x), np.float32(y)), float(expected), ulp=4)
    assert_matches(op.reference(np.float32(x), np.float32(y)), float(expected), ulp=2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("width", [4, 4000])
def test_nothing_overflows_or_underflows_on_the_way(width, dtype, assert_matches):
    info = float_info(dtype)
    sizes = convert([float(info.max), float(info.smallest_subnormal), 1], dtype)
    rows = np.repeat(sizes[:, None], width, axis=1)
    assert_matches(ops.cos_sim(rows[:, None], rows, eps=0), np.ones((3, 3)), ulp=64)


def test_the_float64_reference_agrees_with_mpmath(assert_matches):
    x, y = gpuops.uniform(1, 5).sample((2, 20, 50), "float64") * 1e200
    with mpmath.workprec(200):
        exact = [
            float(mpmath.fdot(a, b) / mpmath.sqrt(mpmath.fdot(a, a) * mpmath.fdot(b, b)))
            for a, b in zip(x.tolist(), y.tolist(), strict=True)
        ]
    assert_matches(gpuops.create("cos_sim").reference(x, y), exact, ulp=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [17, 531, 4097])
def test_the_bound_rejects_a_kernel_that_misses_one_element(width, dtype):
    x, y = gpuops.normal().sample((2, 8, width), dtype)
    (expected,) = expectations(REGISTRY.find("cos_sim"), {"scale": 1.0, "eps": 1e-8}, [x, y])
    assert compare(ops.cos_sim(x, y), expected).ok
    assert compare(ops.cos_sim(x[:, :-1], y[:, :-1]), expected).wrong == 8


def test_16_bit_floats_accumulate_in_float32():
    x = np.full(8192, 0.1, np.float16)
    assert widen(ops.cos_sim(x, np.ones_like(x))) == 1


def test_a_grid_smaller_than_the_rows_loops_over_them(monkeypatch):
    x, y = gpuops.normal().sample((2, 9, 600), "float32")
    expected = ops.cos_sim(x, y)
    monkeypatch.setattr("gpuops.engines.rowwise._MAX_BLOCKS", 2)
    assert np.array_equal(ops.cos_sim(x, y), expected)
