"""Values from NumPy, SciPy or by hand, and what the tolerances do and do not let through."""

import math
from math import inf, nan

import numpy as np
import pytest
import scipy.special

import gpuops
from gpuops import create, ops
from gpuops.catalog import REGISTRY
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import FLOATS, convert, widen
from gpuops.opdef.reference import expectations
from tests.helpers import on_device

TOP, TINY = float(np.finfo("f4").max), 2.0**-149
PEERS = {
    **{name: getattr(np, name) for name in ("sum", "prod", "mean", "max", "min", "var", "std")},
    **{"all": np.all, "any": np.any, "argmax": np.argmax, "argmin": np.argmin},
    **{"logsumexp": scipy.special.logsumexp, "vector_norm": np.linalg.vector_norm},
}


def expected_of(name, x, **attrs):
    (expected,) = expectations(REGISTRY.find(name), create(name, **attrs).attrs, [x])
    return expected


def accepts(name, x, result, **attrs):
    expected = expected_of(name, x, **attrs)
    return compare(convert(result, expected.values.dtype), expected).ok


@pytest.mark.parametrize("name", PEERS)
def test_kernel_and_reference_agree_with_numpy_or_scipy(name):
    x = np.random.default_rng(0).normal(size=(3, 4, 6)).round(int(name not in ("all", "any")))
    for axis in [None, 1, *[(2, 0), ()] * (not name.startswith("arg"))]:
        op, wanted = (
            create(name, axis=axis, keepdims=True),
            PEERS[name](x, axis=axis, keepdims=True),
        )
        for found in (op(x), op.reference(x)):
            np.testing.assert_allclose(found, wanted, rtol=1e-14, atol=1e-15, strict=True)


@pytest.mark.parametrize(
    ("name", "values", "attrs", "wanted"),
    [
        ("sum", [-0.0, -0.0], {}, 0.0),
        ("sum", [inf, 1, -inf], {}, nan),
        ("mean", [TOP] * 7, {}, TOP),
        ("mean", [TOP, TOP, -inf], {}, -inf),
        ("mean", [TINY, 3 * TINY], {}, 2 * TINY),
        ("prod", [2.0**100] * 40 + [2.0**-100] * 40 + [-3], {}, -3),
        ("prod", [TINY, TINY, inf], {}, inf),
        ("prod", [TOP, TOP, -0.0], {}, -0.0),
        ("prod", [0, inf], {}, nan),
        ("max", [-0.0, 0.0, -0.0], {}, 0.0),
        ("max", [-0.0, -1], {}, -0.0),
        ("min", [0.0, -0.0, 0.0], {}, -0.0),
        ("min", [-inf, nan, 1], {}, nan),
        ("argmax", [-0.0, 0.0], {}, 0),
        ("argmax", [-inf, -inf], {}, 0),
        ("argmax", [inf, nan, 2, nan], {}, 1),
        ("argmin", [3, 1, 2, 1], {}, 1),
        ("argmin", [-inf, -nan, nan], {}, 1),
        ("all", [nan, TINY, -inf], {}, True),
        ("any", [0.0, -0.0], {}, False),
        ("vector_norm", [3 * 2.0**120, -4 * 2.0**120], {}, 5 * 2.0**120),
        ("vector_norm", [3 * TINY, 4 * TINY], {}, 5 * TINY),
        ("vector_norm", [1, -inf], {}, inf),
        ("vector_norm", [nan, inf], {}, nan),
        ("logsumexp", [TOP, TOP, -TOP], {}, TOP),
        ("logsumexp", [-1000, -1000], {}, math.log(2) - 1000),
        ("logsumexp", [0, -50], {}, math.exp(-50)),
        ("logsumexp", [-inf, -inf], {}, -inf),
        ("logsumexp", [inf, 1, inf], {}, inf),
        ("var", [10_001, 10_002, 10_003, 10_004], {}, 1.25),
        ("var", [1, 2, 3, 4], {"correction": 1.5}, 2),
        ("var", [1e30] * 5, {}, 0.0),
        ("var", [2.0**63, -(2.0**63)] * 8, {}, 2.0**126),
        ("var", [inf], {}, nan),
        ("var", [0, TINY], {"correction": 2}, inf),
        ("var", [1, 1], {"correction": 7}, nan),
        ("std", [TOP, -TOP], {}, TOP),
        ("std", [2.0**-120, -(2.0**-120)], {}, 2.0**-120),
        ("cumulative_sum", [-0.0, -0.0, 1, inf, -inf, 1], {}, [-0.0, -0.0, 1, inf, nan, nan]),
        *[(name, [], {}, nan) for name in ("mean", "var", "std")],
        *[(name, [], {}, 0) for name in ("sum", "vector_norm", "any")],
        *[("prod", [], {}, 1), ("all", [], {}, 1), ("logsumexp", [], {}, -inf)],
    ],
)
def test_pinned_floats(name, values, attrs, wanted):
    op, x = create(name, **attrs), np.float32(values)
    for found in (op(x), op.reference(x)):
        np.testing.assert_allclose(found, wanted, rtol=3e-7)
        assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize(
    ("name", "dtype", "values", "wanted"),
    [
        ("sum", "int8", [-128] * 300, -38_400),
        ("sum", "uint8", [255] * 300, 76_500),
        ("sum", "int64", [2**63 - 1, 1], -(2**63)),
        ("prod", "int8", [-128, 127, 100], -1_625_600),
        ("prod", "uint64", [2**63 + 1, 2**63 + 1, 3], 3),
        ("cumulative_sum", "int8", [-128, -128, 127], [-128, -256, -129]),
        ("max", "int8", [-128, -128], -128),
        ("min", "uint64", [2**64 - 1, 2**63], 2**63),
        ("argmin", "int64", [2**63 - 1] * 3, 0),
        ("any", "int8", [0, -128], True),
    ],
)
def test_pinned_integers(name, dtype, values, wanted):
    op, x = create(name), np.array(values, dtype)
    assert op(x).tolist() == op.reference(x).tolist() == wanted


def test_16_bit_floats_accumulate_in_float32():
    ones = np.ones(4096, "f2")  # in float16, 2048 + 1 is 2048
    assert (ops.sum(ones), ops.cumulative_sum(ones)[-1]) == (4096, 4096)
    assert ops.sum(np.float16([60_000, 60_000, -60_000])) == 60_000


@pytest.mark.parametrize("shape", [(4, 1000), (1, 200_000), (3000, 4)])
def test_the_variance_of_a_large_mean_is_right_where_the_naive_formula_fails(shape):
    x, axis = gpuops.normal(1e4, 1).sample(shape, "float32"), int(np.argmax(shape))
    found = ops.var(x, axis=axis)
    np.testing.assert_allclose(found, widen(x).var(axis), rtol=1e-6)
    assert accepts("var", x, found, axis=axis)
    assert not accepts("var", x, (x * x).mean(axis) - x.mean(axis) ** 2, axis=axis)
    assert not accepts("var", x, widen(x).var(axis) * 1.0002, axis=axis)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sum", "mean", "prod", "cumulative_sum"])
def test_the_limit_notices_one_element_missing_from_a_long_row(name, dtype):
    x = REGISTRY.find(name).domains[0].sample((100_000,), dtype)
    without, identity = x.copy(), int(name == "prod")
    without[np.flatnonzero(np.abs(widen(x) - identity) >= 1)[-1]] = identity
    assert not accepts(name, x, create(name).reference(without))


def test_only_a_sum_that_depends_on_its_order_is_exempt():
    rows = [[TOP, TOP, -TOP], [TOP, TOP, -inf], [TOP, TOP, 1], [TOP, -TOP, 1], [inf, 1, 1]]
    rows += [[TOP, TOP, nan], [inf, -inf, TOP], [TOP, TOP, inf]]
    assert expected_of("sum", np.float32(rows), axis=1).is_open.tolist() == [1, 1] + [0] * 6


def test_the_cumulative_sum_of_a_million():
    x = np.random.default_rng(0).random(1_000_003, np.float32)
    np.testing.assert_allclose(ops.cumulative_sum(x), np.cumsum(widen(x)), rtol=1e-6)


@pytest.mark.parametrize("name", ["sum", "var", "cumulative_sum"])
def test_sliced_rows_give_the_same_bits_on_every_run(name):
    x = on_device(gpuops.normal().sample((2, 50_000), "float32"))
    plan = create(name, axis=1).configure(x)
    (out,), runs = plan.outputs, set()
    for _ in range(3):
        out.allocate().set(nan)
        plan.run()
        runs.add(out.get().tobytes())
    assert len(runs) == 1
    assert np.isfinite(out.get()).all()


@pytest.mark.parametrize("length", [100, 4096, 32_768])
def test_a_rows_bits_do_not_depend_on_the_other_rows(length):
    x = gpuops.normal().sample((40, length), "float32")
    assert ops.sum(x, axis=1)[:3].tolist() == [ops.sum(row) for row in x[:3]]


@pytest.mark.parametrize(
    ("name", "attrs", "values", "wanted"),
    [
        ("sum", {}, [1, 2, 3], [6, 6, 6]),
        ("mean", {}, [1, 2, 3], [2, 2, 2]),
        ("max", {}, [5, 1, 5, 5], [2, 0, 2, 2]),
        ("max", {}, [-inf, -inf], [3, 3]),
        ("max", {}, [1, nan], [0, 0]),
        ("min", {}, [0.0, 1, -0.0], [3, 0, 3]),
        ("var", {"correction": 1}, [1e7, 1e7 + 1, 1e7 + 1], [-4, 2, 2]),
        ("logsumexp", {}, [1e30, -inf, 1e30], [3, 0, 3]),
        ("prod", {}, [2, 0, -5], [0, -60, 0]),
        ("prod", {}, [0, 3, 0], [0, 0, 0]),
        ("prod", {}, [2.0**100, 2.0**100], [6 * 2.0**100] * 2),
        ("prod", {}, [2.0**-100, 2.0**-100], [6 * 2.0**-100] * 2),
        ("prod", {}, [-inf, 0, 2], [0, -inf, nan]),
        ("prod", {}, [nan, 2], [12, nan]),
        ("std", {}, [1e30, 1e30], [0, 0]),
        ("std", {}, [-3e38, 3e38], [-3, 3]),
        ("std", {"correction": 1}, [1e7, 1e7 + 1, 1e7 + 2], [-3, 0, 3]),
        ("vector_norm", {}, [0, 0], [0, 0]),
        ("vector_norm", {}, [3e38, 0, -3e38], [18**0.5, 0, -(18**0.5)]),
        ("vector_norm", {}, [3 * 2.0**-149, 4 * 2.0**-149], [3.6, 4.8]),
    ],
)
def test_pinned_gradients(name, attrs, values, wanted):
    (found,) = create(name, **attrs).grad((np.float32(values),), np.array(6, "f4"))
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_ties_are_counted_across_slices():
    x = np.zeros((1000, 4), np.float32)
    x[::125] = 1
    (found,) = create("max", axis=0).grad((x,), np.float32([8, 16, 24, 32]))
    assert (found == x * [1, 2, 3, 4]).all()


def test_a_products_gradient_keeps_count_of_huge_exponents():
    x = np.float32([2.0**127] * 140_001 + [2.0**-127] * 140_001 + [3])
    (found,) = create("prod").grad((x,), np.array(1, "f4"))
    assert found[[0, -1]].tolist() == [3 * 2.0**-127, 1]


@pytest.mark.parametrize(
    ("name", "shape", "attrs", "reason"),
    [
        ("sum", (2, 3), {"axis": 2}, "sum: axis 2 is out of range"),
        ("mean", (2, 3), {"axis": [1, -1]}, "name an axis twice"),
        ("max", (2, 0), {"axis": 1}, "no element to choose"),
        ("var", (2, 3), {"axis": 1, "correction": -1}, "must be at least 0"),
        ("sum", (2, 3), {"axis": 1, "keepdims": True}, r"out must have the shape \(2, 1\)"),
        ("cumulative_sum", (2,), {"axis": 1}, "out of range"),
    ],
)
def test_an_error_leaves_out_untouched(name, shape, attrs, reason):
    out = on_device(np.float32([7, 7]))
    with pytest.raises(gpuops.GpuopsError, match=reason):
        getattr(ops, name)(on_device(np.ones(shape, "f4")), out=out, **attrs)
    assert out.get().tolist() == [7, 7]
