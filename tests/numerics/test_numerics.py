import math

import numpy as np
import pytest

import gpuops
from gpuops.numerics.distributions import generator, specials
from gpuops.numerics.dtypes import (
    ALL_DTYPES,
    FLOATS,
    INTEGERS,
    bits,
    convert,
    float_info,
    poison_bits,
    widen,
)
from gpuops.numerics.ulp import ulp_distance, ulp_size
from tests.emulator.instructions.exact_floats import FORMATS

DISTRIBUTIONS = [
    gpuops.uniform(0, 5),
    gpuops.normal(),
    gpuops.log_uniform(),
    gpuops.integers(),
    gpuops.booleans(),
    gpuops.random_bits(),
    gpuops.special_values(),
]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS, ids=str)
def test_every_distribution_gives_every_dtype_and_shape_repeatably(distribution):
    for dtype in ALL_DTYPES:
        for shape in [(), (0, 2), (3, 40)]:
            values = distribution.sample(shape, dtype, seed=1)
            assert (type(values), values.shape, values.dtype) == (np.ndarray, shape, dtype)
            assert values.tobytes() == distribution.sample(shape, dtype, seed=1).tobytes()
    assert values.size == 120
    one, two = (distribution.sample((64,), "float32", seed).tobytes() for seed in (1, 2))
    assert one != two


def test_a_stream_depends_on_the_seed_and_each_key():
    keys = [(0, "a", 0), (1, "a", 0), (0, "b", 0), (0, "a", 1)]
    assert len({generator(*each).bytes(8) for each in keys + keys}) == 4


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("low", "high"), [(0.1, 0.3), (-0.3, -0.1), (1, 5), (-1e308, 1e308)])
def test_uniform_stays_within_its_bounds_after_rounding(low, high, dtype):
    values = widen(gpuops.uniform(low, high).sample((20000,), dtype))
    assert low <= values.min() < (low + high) / 2 < values.max() <= high


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_log_uniform_spans_the_dtype(dtype):
    values, info = widen(gpuops.log_uniform().sample((20000,), dtype)), float_info(dtype)
    assert 0 < np.abs(values).min() < float(info.smallest_normal)
    assert -math.inf < values.min() < -float(info.max) / 8
    assert float(info.max) / 8 < values.max() < math.inf
    bounded = widen(gpuops.log_uniform(0.01, 100).sample((20000,), dtype))
    assert 0.01 <= bounded.min() < 0.9 < np.median(bounded) < 1.1 < bounded.max() <= 100


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_span_the_dtype_and_specials_hold_its_ends(dtype):
    info, values = np.iinfo(dtype), gpuops.integers().sample((5000,), dtype).tolist()
    assert max(values) - min(values) > 0.99 * (info.max - info.min)
    assert {info.min, info.max, 0, 1} <= set(specials(dtype).tolist())
    assert set(gpuops.uniform(1, 5).sample((500,), dtype).tolist()) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_floats(dtype):
    sign, info = 1 << 8 * dtype.itemsize - 1, float_info(dtype)
    patterns, values = bits(specials(dtype)).tolist(), widen(specials(dtype))
    assert {0, sign, 1, sign + 1} <= set(patterns)
    assert len(set(patterns)) == len(patterns)
    assert {math.inf, -math.inf, float(info.max), 0.5, 2.5} <= set(values.tolist())
    assert np.isnan(values).any()


def test_random_bits_give_every_pattern_but_the_poison():
    seen = set(bits(gpuops.random_bits().sample((1 << 21,), "float16")).tolist())
    poison = poison_bits(np.dtype("float16"))
    assert set(range(1 << 16)) - seen == {poison, poison | 0x8000}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gpuops.uniform(5, 1),
        lambda: gpuops.uniform(0, math.inf),
        lambda: gpuops.uniform(0.1, 0.9).sample((1,), "int8"),
        lambda: gpuops.uniform(1e6, 2e6).sample((1,), "float16"),
        lambda: gpuops.normal(0, -1),
        lambda: gpuops.log_uniform(0, 1),
        lambda: gpuops.log_uniform(2, 1).sample((1,), "float32"),
        lambda: gpuops.booleans(2),
        lambda: gpuops.Tolerance(ulp=-1),
        lambda: gpuops.Tolerance(atol=math.nan),
        lambda: gpuops.Tolerance(rtol=math.inf),
        lambda: gpuops.Tolerance(mismatches=1),
        lambda: gpuops.Tolerance(bitwise=True, ulp=1),
    ],
)
def test_senseless_parameters_are_refused(make):
    with pytest.raises(gpuops.UsageError):
        make()


@pytest.mark.parametrize(("dtype", "name"), [(FLOATS[0], "f16"), (FLOATS[1], "bf16")])
def test_conversion_to_16_bits_rounds_once(dtype, name):
    format = FORMATS[name]
    ties = [
        (format.decode(n) + format.decode(n + 1)) / 2 for n in range(0, format.infinity - 1, 37)
    ]
    values = [
        sign * tie * (1 + nudge) for tie in ties for nudge in (-1e-12, 0, 1e-12) for sign in (1, -1)
    ]
    values += [1e300, -1e-300, math.inf, -0.0]
    assert bits(convert(values, dtype)).tolist() == list(map(format.encode, values))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ulps(dtype):
    info = float_info(dtype)
    eps, tiny, top = float(info.eps), float(info.smallest_subnormal), float(info.max)
    a, b = (
        convert([1, 1, 0, tiny, top], dtype),
        convert([1 + 3 * eps, 1 - eps, -0.0, -tiny, -top], dtype),
    )
    assert ulp_distance(a, b).tolist() == [3, 2, 0, 2, 2 * int(bits(a)[-1])]
    assert ulp_size(convert([1, -1.5, 2, 0, tiny], dtype)).tolist() == [
        eps,
        eps,
        2 * eps,
        tiny,
        tiny,
    ]
