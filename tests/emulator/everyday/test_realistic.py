import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gpuops.numerics.dtypes import BFLOAT16
from tests.emulator.everyday.running import blank, integers, normal, runner

run = runner("realistic.cu")


def test_layer_norm():
    x, gain, out = run("layer_norm", 3, 96, normal(3, 200) + 5, normal(200), blank(3, 200), 200)
    centred = x - x.mean(1, "f8", keepdims=True)
    assert_allclose(out, centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * gain, atol=1e-4)


def test_rms_norm():
    x, out = run(
        "rms_norm", 2, 64, normal(2, 512, dtype=BFLOAT16) * 3, blank(2, 512, dtype=BFLOAT16)
    )
    x = x.astype("f8")
    assert_allclose(out.astype("f8"), x / np.sqrt((x**2).mean(1, keepdims=True)), rtol=2**-7)


def test_online_softmax():
    x, out = run(
        "online_softmax", 2, 64, normal(2, 150, dtype="f2"), blank(2, 150, dtype="f2"), 150
    )
    assert_allclose(out, softmax(x.astype("f8"), axis=1), rtol=2**-10)


def test_scan():
    x, out = run("blelloch_scan", 1, 64, integers(128), blank(128, dtype="i4"), shared_mem=512)
    assert_array_equal(out, x.cumsum() - x)


def test_transpose():
    x, out = run("transpose", (3, 2), (32, 8), normal(45, 70), blank(70, 45), 45, 70)
    assert_array_equal(out, x.T)


def test_histogram():
    x, counts = run("histogram", 3, 64, integers(999, dtype="u1"), np.zeros(256, "u4"), 999)
    assert_array_equal(counts, np.bincount(x, minlength=256))


def test_tiled_matmul():
    a, b = integers(13, 21, dtype="f4"), integers(21, 19, dtype="f4")
    assert_array_equal(run("matmul", (3, 2), (8, 8), a, b, blank(13, 19), 13, 19, 21)[2], a @ b)


def test_top_k():
    x, out = run("top_4", 3, 32, normal(3, 300), blank(3, 4, dtype="i4"), 300)
    assert_array_equal(out, np.argsort(-x)[:, :4])


def test_stencil():
    x = integers(11, 20, dtype="f8")
    _, out = run("laplacian", (3, 2), (8, 8), x, blank(11, 20, dtype="f8"), 11, 20)
    p = np.pad(x, 1, "edge")
    assert_array_equal(out, p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x)


def test_rope():
    x = normal(9, 32)
    angles = np.arange(9)[:, None] * 10000 ** -(np.arange(16) / 16)
    assert_allclose(
        run("rope", 9, 16, x)[0].view("c8"), x.view("c8") * np.exp(1j * angles), atol=1e-5
    )


def test_bitonic_sort():
    x = integers(128, dtype="i8", low=-(2**50), high=2**50)
    assert_array_equal(run("bitonic_sort", 1, 128, x)[0], np.sort(x))


def test_quantise():
    x, out = run("quantise", 1, 32, normal(128), blank(128, dtype="i1"), 100.0)
    assert_array_equal(out, np.rint(x * 100).clip(-127, 127))


def test_single_pass_sum():
    x = integers(5 * 64, dtype="f4")
    assert run("single_pass_sum", 5, 64, x, blank(5), np.uint32([0]), blank(1))[3] == x.sum()
