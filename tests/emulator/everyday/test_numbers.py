import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuops.numerics.dtypes import BFLOAT16, convert
from tests.emulator.everyday.running import blank, integers, normal, runner

run = runner("numbers.cu")


@pytest.mark.parametrize(("name", "dtype"), [("halves", np.dtype("f2")), ("bfloats", BFLOAT16)])
def test_pairs_of_16_bit_floats(name, dtype):
    x, y = (normal(32, 2, dtype=dtype, seed=seed) for seed in (1, 2))
    out = run(name, 1, 32, x, y, blank(13, 32, 2, dtype=dtype))[2].astype("f8")
    a, b = x.astype("f8"), y.astype("f8")
    exact = [a + b, a * b, a * b + a, np.maximum(a, b), abs(a), a > b, a[:, ::-1]]
    exact += [a[np.arange(32) ^ 1], np.floor(a)]
    assert_array_equal(out[:9], convert(np.array(exact), dtype).astype("f8"))
    assert_allclose(
        out[9:], [np.exp(a), np.sqrt(abs(a)), 1 / b, a / b], rtol=float(ml_dtypes.finfo(dtype).eps)
    )


def test_pairs_convert_from_and_to_floats():
    outputs = blank(32, 2, dtype="f2"), blank(32, 2, dtype=BFLOAT16), blank(32, 2)
    x, halves, bfloats, back = run("narrow", 1, 32, normal(32, 2), *outputs)
    assert (halves == x.astype("f2")).all()
    assert (bfloats == x.astype(BFLOAT16)).all()
    assert_array_equal(back.T, [halves[:, 1], bfloats[:, 0].astype("f4")])


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_8_bit_floats_round_to_even_and_saturate(name, dtype):
    patterns = np.tile(np.arange(256, dtype=np.uint8), 4)
    values = patterns[:256].view(dtype).astype("f4")
    with np.errstate(invalid="ignore"):
        ties = (values + np.roll(values, 1)) / 2
        x = np.concatenate([values, ties, np.nextafter(ties, 0), values * 1.3])
    _, rounded, widened = run(name, 4, 256, x, patterns, blank(1024))
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_array_equal(widened, np.tile(values, 4))
    expected = x.clip(-largest, largest).astype(dtype)
    assert_array_equal(rounded[~np.isnan(x)], expected.view(np.uint8)[~np.isnan(x)])
    assert np.isnan(rounded.view(dtype)[np.isnan(x)]).all()


@pytest.mark.parametrize("options", [[], ["--use_fast_math"]])
def test_fast_intrinsics_are_close_and_only_the_option_flushes(options):
    x = np.linspace(0.25, 3, 32, dtype="f4")
    _, out = runner("numbers.cu", options)("fast", 1, 32, x, blank(13, 32))
    v = x.astype("f8")
    expected = [np.exp(v), 10**v, np.log(v), np.log2(v), np.sin(v), np.cos(v), v**2.5, 1 / v]
    expected += [v.clip(0, 1), np.exp(v), np.tanh(v), v**-0.5]
    assert_allclose(out[:12], expected, rtol=2**-10 if options else 1e-5, atol=1e-6)
    assert_allclose(out[12], v * 0.25e-40 * (not options), rtol=1e-3)


def test_packed_integer_intrinsics():
    x, y = (integers(64, dtype="u4", low=0, high=2**32, seed=seed) for seed in (1, 2))
    out = run("packed", 1, 64, x, y, blank(13, 64, dtype="u4"))[2]

    def lanes(dtype, formula):
        return formula(*(each.view(dtype).reshape(64, -1).astype("i8") for each in (x, y)))

    def words(dtype, formula):
        return lanes(dtype, formula).astype(dtype, order="C").view("u4")[:, 0]

    expected = [
        words("u1", lambda a, b: (a + b).clip(0, 255)),
        words("i1", lambda a, b: (a - b).clip(-128, 127)),
        words("u1", lambda a, b: abs(a - b)),
        words("i1", lambda a, b: -1 * (a > b)),
        words("u1", lambda a, b: (a + b + 1) // 2),
        words("u2", np.add),
        words("i2", np.maximum),
        words("u2", np.minimum),
        words("i2", lambda a, b: np.maximum(a, b).clip(0)),
        lanes("u1", lambda a, b: abs(a - b).sum(1)),
        lanes("u2", lambda a, b: abs(a - b).sum(1)),
        lanes("i1", lambda a, b: (a * b).sum(1) + 5).astype("u4"),
        words("u1", lambda a, b: np.hstack([a, b])[:, [7, 2, 5, 0]]),
    ]
    assert_array_equal(out, expected)
