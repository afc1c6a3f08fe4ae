"""The references of astype and the quantised operators, against exact arithmetic."""

import numpy as np
import pytest

import gpuops
from gpuops.numerics.distributions import generator, with_neighbours
from gpuops.numerics.dtypes import ALL_DTYPES, FLOATS, float_info, integer_range, is_float
from tests.catalog import oracles
from tests.catalog.samples import assert_same, rows, sample

BYTES = [np.dtype("uint8"), np.dtype("int8")]
# With a zero point that both dtypes hold. The extremes overflow and underflow on the way.
SCALES = [(0.25, 127), (0.1, 3), (1 / 3, 0), (1e-42, 100), (3e37, 1)]


def assert_matches_its_oracle(name, inputs, **attrs):
    got = gpuops.create(name, **attrs).reference(*inputs)
    assert got.dtype == attrs.setdefault("dtype", inputs[0].dtype)
    wanted = [oracles.CONVERSIONS[name](*row, **attrs) for row in rows(inputs)]
    assert_same(inputs, got, wanted, attrs)


def near_ties(source, target):
    """Halfway between two of the target's values, and the source's values on either side."""
    info, rng = float_info(target), generator(0, source.name, target.name)
    digits = info.nmant + 1
    odd = [2 * int(each) + 1 for each in rng.integers(2 ** (digits - 1), 2**digits, 12)]
    if is_float(source):
        if float_info(source).nmant <= info.nmant:
            return np.array([], source)
        ties = [each * 2.0 ** int(rng.integers(info.minexp, info.maxexp) - digits) for each in odd]
        ties += [each * float(info.smallest_subnormal) for each in (0.5, 1.5, 2.5)]
        ties += [float(info.max) + 2.0 ** (info.maxexp - digits - 1)]
    else:
        spare = integer_range(source)[1].bit_length() - digits - 1
        ties = [each << shift for each in odd for shift in (0, spare // 2, spare) if spare >= 0]
    return with_neighbours([*ties, *(-each for each in ties)], source)


@pytest.mark.parametrize("source", ALL_DTYPES, ids=str)
def test_astype(source):
    (x,) = sample("astype", source, 25, 200)
    for target in ALL_DTYPES:
        values = np.concatenate([x, near_ties(source, target)]) if is_float(target) else x
        assert_matches_its_oracle("astype", [values], dtype=target)


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_quantize(source):
    (x,) = sample("quantize", source, 10, 200)
    for scale, zero_point in SCALES:
        ties = with_neighbours([(step + 0.5) * scale for step in range(-130, 130, 13)], source)
        for dtype in BYTES:
            inputs = [np.concatenate([x, ties])]
            assert_matches_its_oracle(
                "quantize", inputs, scale=scale, zero_point=zero_point, dtype=dtype
            )


@pytest.mark.parametrize("source", BYTES, ids=str)
def test_dequantize(source):
    x = np.arange(0, 256, 3, np.uint8).view(source)
    for scale, zero_point in SCALES:
        for dtype in FLOATS:
            assert_matches_its_oracle(
                "dequantize", [x], scale=scale, zero_point=zero_point, dtype=dtype
            )


@pytest.mark.parametrize("dtype", BYTES, ids=str)
@pytest.mark.parametrize("name", ["quantized_add", "quantized_multiply"])
def test_quantised_arithmetic(name, dtype):
    inputs = sample(name, dtype, 25, 50)
    for scales in [(0.5, 0.25, 1), (0.1, 0.03, 0.17), (3e37, 3e37, 1e38), (1e-22, 1e-22, 1e-42)]:
        attrs = {}
        for tensor, scale, zero_point in zip(("x", "y", "out"), scales, (100, 7, 20), strict=True):
            attrs |= {f"{tensor}_scale": scale, f"{tensor}_zero_point": zero_point}
        assert_matches_its_oracle(name, inputs, **attrs)
