"""astype to and from float8, against the formats' definitions in exact fractions."""

import math
from bisect import bisect_left
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import gpuops
from gpuops.harness.data import all_values
from gpuops.numerics.distributions import with_neighbours
from gpuops.numerics.dtypes import E4M3, E5M2, FLOAT8S, bits, widen

# Fraction bits, the bias, and the first code that is not finite.
FORMATS = {E4M3: (3, 7, 0x7F), E5M2: (2, 15, 0x7C)}


def sizes(dtype):
    """Of each code up to the first that overflows, as if that were finite."""
    digits, bias, end = FORMATS[dtype]
    fields = (divmod(code, 1 << digits) for code in range(end + 1))
    return [
        (fraction + (bool(exponent) << digits)) * Fraction(2) ** (max(exponent, 1) - bias - digits)
        for exponent, fraction in fields
    ]


def nearest_code(value, table):
    size = min(abs(Fraction(value)), table[-1])
    above = bisect_left(table, size)
    code = min({max(above - 1, 0), above}, key=lambda code: (abs(table[code] - size), code % 2))
    return code | (math.copysign(1, value) < 0) << 7


def both_ways(x, dtype, device):
    """The kernel's result, and the reference's."""
    op = gpuops.create("astype", dtype=dtype)
    return gpuops.ops.astype(x, dtype=dtype, device=device), op.reference(x)


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_every_code_widens_to_its_value(dtype, gpuops_device):
    finite = list(map(float, sizes(dtype)[:-1]))
    rest = [math.inf] * (dtype == E5M2) + [math.nan] * 3
    positive = np.array([*finite, *rest][:128])
    for got in both_ways(all_values(dtype), "float32", gpuops_device):
        np.testing.assert_array_equal(got, np.concatenate([positive, -positive]))
        assert np.signbit(got).tolist() == [False] * 128 + [True] * 128


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int64"])
@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_every_tie_and_its_neighbours_round_once(dtype, source, gpuops_device):
    table = sizes(dtype)
    ties = [float(low + high) / 2 for low, high in pairwise(table)]
    points = [*ties, *map(float, table[:-1]), 65_000, *[2.0**62] * (source != "float16")]
    x = with_neighbours([*points, *(-point for point in points)], np.dtype(source))
    wanted = [nearest_code(value, table) for value in x.tolist()]
    for got in both_ways(x, dtype, gpuops_device):
        assert bits(got).tolist() == wanted


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_only_e5m2_keeps_an_infinity(dtype, gpuops_device):
    x = np.array([np.inf, -np.inf, 1e300, np.nan])
    wanted = [np.inf, -np.inf, np.inf, np.nan] if dtype == E5M2 else [np.nan] * 4
    for got in both_ways(x, dtype, gpuops_device):
        np.testing.assert_array_equal(widen(got), wanted)


def test_it_needs_no_instruction_for_float8():
    x = all_values(E5M2)
    got, wanted = both_ways(x, E4M3, "cpu:sm_80")
    np.testing.assert_array_equal(widen(got), widen(wanted))


def test_other_operators_refuse_it():
    with pytest.raises(gpuops.DTypeError, match="add: x cannot be float8_e4m3fn; it takes float16"):
        gpuops.ops.add(all_values(E4M3), all_values(E4M3))


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_the_fixtures_notice_an_unwritten_output(dtype, make_tensor, assert_matches):
    x = make_tensor(300, "float32", fill=gpuops.special_values())
    y = make_tensor(300, dtype)
    with pytest.raises(gpuops.ValidationError, match="never written"):
        assert_matches(y, x.host)
    gpuops.ops.astype(x, dtype=dtype, out=y)
    assert_matches(y, x.host)
