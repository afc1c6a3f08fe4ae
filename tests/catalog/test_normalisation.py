import mpmath
import numpy as np
import pytest
from scipy import special

import gpuops
from gpuops import ops
from gpuops.catalog import REGISTRY
from gpuops.catalog.row_cases import SPIKES
from gpuops.core.kernel import recording
from gpuops.core.views import permuted
from gpuops.devices.cpu import CpuDevice
from gpuops.emulator.options import launching
from gpuops.emulator.schedules import Schedule
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import FLOATS, bits, convert, float_info, widen
from gpuops.opdef.reference import expectations
from tests.helpers import on_device

INF, NAN = np.inf, np.nan
EXTRA_INPUTS = {"softmax": 0, "log_softmax": 0, "layer_norm": 2, "rms_norm": 1}


def inputs_for(name, x):
    """With a weight of 1 and a bias of 0."""
    row = np.ones(x.shape[-1], x.dtype)
    return [x, row, np.zeros_like(row)][: 1 + EXTRA_INPUTS[name]]


def run(name, x, **attrs):
    return gpuops.create(name, **attrs)(*inputs_for(name, x))


def judge(name, x, actual):
    attrs = gpuops.create(name).attrs
    return compare(actual, *expectations(REGISTRY.find(name), attrs, inputs_for(name, x)))


@pytest.mark.parametrize(
    ("name", "x", "attrs", "expected"),
    [
        ("softmax", [1e38, 1e38, -3e38], {}, [0.5, 0.5, 0]),
        ("softmax", [-3e38, -INF], {}, [1, 0]),
        ("softmax", [[0, 5], [0, -INF]], {"axis": 0}, [[0.5, 1], [0.5, 0]]),
        ("softmax", [-INF, -INF], {}, [NAN, NAN]),
        ("softmax", [INF, 0], {}, [NAN, NAN]),
        ("softmax", [0, NAN, -INF], {}, [NAN, NAN, NAN]),
        ("log_softmax", [7, -INF], {}, [0, -INF]),
        ("log_softmax", [50, 0], {}, [-1.9287498479639178e-22, -50]),
        ("log_softmax", [-INF, -INF], {}, [NAN, NAN]),
        ("log_softmax", [INF, 0], {}, [NAN, NAN]),
        ("layer_norm", [1, 7], {"eps": 16}, [-0.6, 0.6]),
        ("layer_norm", [2**24 - 1, 2**24], {"eps": 0}, [-1, 1]),
        ("layer_norm", [3e38] * 7, {}, [0] * 7),
        ("layer_norm", [0.1] * 7, {"eps": 1e-200}, [0] * 7),
        ("layer_norm", [0.1] * 7, {"eps": 0}, [NAN] * 7),
        ("layer_norm", [1, INF], {}, [NAN, NAN]),
        ("rms_norm", [1, -7], {"eps": 0}, [0.2, -1.4]),
        ("rms_norm", [2**-140, 0], {"eps": 2**-20}, [2**-130, 0]),
        ("rms_norm", [0, 0], {}, [0, 0]),
        ("rms_norm", [3e38, INF], {}, [0, NAN]),
    ],
)
def test_known_values(name, x, attrs, expected, assert_matches):
    op, inputs = gpuops.create(name, **attrs), inputs_for(name, np.float32(x))
    for result in (op(*inputs), op.reference(*inputs)):
        assert_matches(result + np.float32(0), np.float32(expected), ulp=4)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_agrees_with_scipy(name, axis, assert_matches):
    x = gpuops.normal().sample((5, 70, 6), "float32")
    assert_matches(run(name, x, axis=axis), getattr(special, name)(widen(x), axis), ulp=32)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_float64_references_agree_with_mpmath(name, assert_matches):
    x, weight, bias = gpuops.uniform(1, 5).sample((3, 2, 9), "float64")
    x, is_centred = (x + 1e9) * 1e200, name == "layer_norm"
    with mpmath.workprec(200):
        row = mpmath.matrix(x.ravel().tolist())
        row -= is_centred * sum(row) / x.size
        row /= mpmath.sqrt(mpmath.fdot(row, row) / x.size + 1e-5)
        terms = zip(row, weight.flat, bias.flat, strict=True)
        exact = np.reshape([float(z * w + is_centred * b) for z, w, b in terms], x.shape)
    inputs = [x, weight, bias][: 2 + is_centred]
    assert_matches(gpuops.create(name).reference(*inputs), exact, ulp=1)


def test_threads_that_see_only_masked_entries():
    x = np.full(5000, -INF, np.float32)
    x[[77, 4999]] = -1e30
    assert np.array_equal(ops.softmax(x), np.isfinite(x) / 2)


def test_the_bound_asks_log_softmax_for_a_dominant_entry():
    x = np.float32([0, 20, 1])
    plain = x - 20 - np.log(np.exp(x - 20).sum())
    assert judge("log_softmax", x, ops.log_softmax(x)).ok
    assert judge("log_softmax", x, plain).wrong == 1


def test_the_bound_fails_plainer_formulas_at_a_large_mean():
    x = gpuops.normal(1e4, 1).sample((8, 1000), "float32")
    assert judge("layer_norm", x, run("layer_norm", x)).ok
    mean = x.mean(-1, keepdims=True)
    one_pass = (x * x).mean(-1, keepdims=True) - mean * mean
    for variance in (one_pass, x.var(-1, keepdims=True)):  # the second has a rounded mean
        with np.errstate(invalid="ignore"):
            result = (x - mean) / np.sqrt(variance + np.float32(1e-5))
        assert judge("layer_norm", x, result).wrong > x.size / 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_squares_may_overflow_or_underflow(name, dtype, assert_matches):
    info, signs = float_info(dtype), np.tile([1.0, -1.0], (3, 600))
    x = convert(signs * [[float(info.max)], [float(info.smallest_subnormal)], [1]], dtype)
    assert_matches(run(name, x, eps=0), signs, ulp=8)


def test_a_huge_constant_row_has_the_gradient_that_eps_gives():
    x, dout = np.full(2, 3e38, np.float32), np.float32([1, 0])
    dx, *_ = gpuops.create("layer_norm", eps=1e-6).grad(inputs_for("layer_norm", x), dout)
    assert dx == pytest.approx([500, -500])


@pytest.mark.parametrize("name", EXTRA_INPUTS)
def test_a_row_of_a_million(name):
    x = gpuops.normal(3, 1).sample((1_000_003,), "float32")
    assert judge(name, x, run(name, x)).ok


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", EXTRA_INPUTS)
def test_the_bound_rejects_a_sum_that_misses_one_element(name, dtype):
    x = SPIKES.sample((100_000,), dtype)
    x[-1] = x.max()
    result, op = run(name, x), gpuops.create(name)
    assert judge(name, x, result).ok
    result[:-1] = op.reference(*inputs_for(name, x[:-1]))
    assert not judge(name, x, result).ok


@pytest.mark.parametrize("name", EXTRA_INPUTS)
def test_bits_depend_on_neither_the_run_nor_other_rows_nor_the_device(name, monkeypatch):
    """The second row makes its block rescale, and the third makes it move a pivot."""
    x = gpuops.normal().sample((9, 1000), "float32")
    x[1], x[2] = x[1] * 1e30, x[2] + 1e4
    expected = bits(run(name, x))
    assert np.array_equal(bits(run(name, x)), expected)
    assert np.array_equal([bits(run(name, row)) for row in x], expected)
    monkeypatch.setattr("gpuops.engines.rowwise._MAX_BLOCKS", 2)
    monkeypatch.setattr(CpuDevice, "max_shared_bytes", 10 << 10)
    assert np.array_equal(bits(run(name, x)), expected)


@pytest.mark.parametrize("name", ["log_softmax", "layer_norm"])
def test_long_rows_are_split_in_place_and_each_gets_the_bits_it_has_alone(name, gpuops_device):
    """The second and third rows need more passes of a norm than the first."""
    x = gpuops.normal().sample((3, 49_156), "float32")
    x[1], x[2] = x[1] * 1e30, x[2] + 1e4
    tensors = list(map(on_device, inputs_for(name, x)))
    with recording() as launches, launching(schedule=Schedule("reversed", "reversed")):
        result = gpuops.create(name)(*tensors, out=tensors[0]).get()
    assert launches[0].grid[:2] == (3, 13)
    assert judge(name, x, result).ok
    assert np.array_equal(bits(run(name, x[0])), bits(result[0]))


@pytest.mark.parametrize("name", ["log_softmax", "layer_norm"])
def test_long_rows_along_an_outer_axis_are_split_too(name, gpuops_device):
    """The second block has spare teams, and the only rows that need more passes of a norm."""
    x = gpuops.normal().sample((11, 6200), "float32")
    x[9], x[10] = x[9] * 1e30, x[10] + 1e4
    _, *others = map(on_device, inputs_for(name, x))
    rows = permuted(on_device(x.T.copy()), (1, 0))
    with recording() as launches, launching(sanitize=True, schedule=Schedule("reversed")):
        result = gpuops.create(name)(rows, *others, out=rows).get()
    assert (launches[0].grid[:2], launches[0].block[:2]) == ((2, 4), (8, 64))
    assert judge(name, x, result).ok


def test_the_gradient_of_split_rows_along_an_outer_axis(gpuops_device):
    x, dout = gpuops.normal().sample((2, 3100, 9), "float32")
    with recording() as launches:
        (dx,) = gpuops.create("softmax", axis=0).grad((x,), dout)
    y = special.softmax(widen(x), axis=0)
    expected = y * (dout - (y * dout).sum(0))
    assert launches[0].grid[:2] == (2, 4)
    assert np.abs(dx - expected).max() < 2e-6 * np.abs(expected).max()


@pytest.mark.parametrize(("name", "mean"), [("softmax", 0), ("layer_norm", 0), ("layer_norm", 9)])
def test_the_gradient_of_a_split_row(name, mean, gpuops_device):
    x, dout = gpuops.normal(mean, 1).sample((2, 24_580), "float32")
    dx = gpuops.create(name).grad(inputs_for(name, x), dout)[0]
    x, dout = widen(x), widen(dout)
    if name == "softmax":
        y = special.softmax(x)
        expected = y * (dout - y @ dout)
    else:
        z = (x - x.mean()) / (divisor := np.sqrt(x.var() + 1e-5))
        expected = (dout - dout.mean() - z * (z * dout).mean()) / divisor
    assert np.abs(dx - expected).max() < 2e-6 * np.abs(expected).max()


@pytest.mark.parametrize("layout", ["padded", "transposed"])
def test_a_weight_over_axes_that_do_not_merge(layout, make_tensor, assert_matches):
    x = make_tensor((3, 5, 24), "float32", fill=gpuops.normal(), layout=layout)
    weight = make_tensor((5, 24), "float32", fill=gpuops.normal())
    bias = make_tensor((5, 24), "float32", fill=gpuops.uniform(20, 30), layout=layout)
    expected = gpuops.create("layer_norm").reference(x.host, weight.host, bias.host)
    assert_matches(ops.layer_norm(x, weight, bias), expected, ulp=8)


def test_errors_leave_out_untouched():
    x, out = (on_device(np.full((2, 3), each, np.float32)) for each in (1, 7))
    row = on_device(np.ones(2, np.float32))
    for call in (
        lambda: ops.softmax(x, axis=2, out=out),
        lambda: ops.log_softmax(x, axis=-3, out=out),
        lambda: ops.layer_norm(x, x, row, out=out),
        lambda: ops.rms_norm(x, row, out=out),
        lambda: ops.rms_norm(x, x, eps=NAN, out=out),
    ):
        with pytest.raises((gpuops.ShapeError, gpuops.InvalidAttributeError)):
            call()
    assert (out.get() == 7).all()
