"""Right kernels pass, each in a few lines. These run on a GPU too."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import gpuops
from tests.checker.harness import flat, kinds, serial_rows

TWO = ["float32", "float32"]


@cache
def named(name):
    return gpuops.Kernel.from_file(Path(__file__).with_name("right_kernels.cu"), name)


def over(size, name, *arguments):
    if size:
        named(name)((-(-size // 256),), (256,), arguments)


@pytest.mark.parametrize("a", [2.5, 0.1])
def test_saxpy_with_an_int_n(a, check_kernel):
    def launch(x, y):
        over(x.size, "saxpy", np.int32(x.size), np.float32(a), x, y)

    report = check_kernel(launch, lambda x, y: a * x + y, TWO, updates=[1])
    assert kinds(report) == [*["cancellation?"] * (a == 0.1), "not-run?"]  # float32 has no 0.1


def test_an_atomic_sum(check_kernel):
    def launch(x, out):
        over(x.size, "atomic_sum", x, out, np.int32(x.size))

    check_kernel(launch, np.sum, output_init=0, deterministic=False)


def test_a_histogram(check_kernel):
    def launch(x, bins):
        named("histogram")((8,), (256,), (x, bins, np.int32(x.size)))

    def count(x):
        return np.bincount(x, minlength=256)

    report = check_kernel(launch, count, ["uint8"], output="int32", output_init=0)
    assert kinds(report) == ["not-run?"]  # an int cannot count the huge sizes


def test_a_dot_product(check_kernel):
    def launch(x, y, out):
        named("dot")((1,), (256,), (x, y, out, np.int64(x.size)))

    check_kernel(launch, np.dot, TWO)


def test_a_tiled_matmul(check_kernel):
    def launch(a, b, out):
        (m, k), n = a.shape, b.shape[1]
        grid = -(-n // 16), -(-m // 16)
        named("matmul")(grid, (16, 16), (a, b, out, *map(np.int32, (m, k, n))))

    sizes = [(1, 1, 1), (16, 16, 16), (17, 33, 15), (5, 300, 7)]
    check_kernel(launch, np.matmul, TWO, [[(m, k), (k, n)] for m, k, n in sizes])


@pytest.mark.parametrize(
    ("room", "expected"), [(8, []), (7, ["out-of-bounds"]), (9, ["uninitialised"])]
)
def test_two_kernels_with_scratch_space(room, expected):
    def launch(x, out):
        sums = gpuops.empty(room, "float32")
        named("partial_sums")((8,), (256,), (x, sums, np.int64(x.size)))
        named("partial_sums")((1,), (256,), (sums, out, np.int64(room)))

    report = gpuops.check(launch, np.sum)
    assert [each.kind for each in report.failures] == expected, str(report)
    assert ("scratch0" in str(report)) == bool(expected)


def test_zeroed_scratch_space(check_kernel):
    def launch(x, out):
        total = gpuops.zeros((), "float32")
        over(x.size, "atomic_sum", x, total, np.int32(x.size))
        named("partial_sums")((1,), (256,), (total, out, np.int64(1)))

    check_kernel(launch, np.sum, shapes=[[(3,)], [(700,)]], deterministic=False)


def test_several_outputs(check_kernel):
    def launch(x, sine, is_negative):
        over(x.size, "sine_and_sign", x, sine, is_negative, np.int32(x.size))

    assert kinds(check_kernel(launch, lambda x: (np.sin(x), x < 0), ["float16"])) == ["not-run?"]


def test_indices_keep_to_their_domain(check_kernel):
    def launch(table, indices, out):
        over(out.size, "gather", table, indices, out, np.int32(out.size))

    shapes = [[(10,), (n,)] for n in (1, 300)]
    check_kernel(launch, np.take, ["float32", "int32"], shapes, domain=[None, (0, 9)])


def test_an_operator_with_broadcast_and_strided_inputs(check_kernel):
    def launch(x, y, out):
        gpuops.ops.maximum(x, y, out=out)

    report = check_kernel(launch, np.maximum, TWO, "broadcast", layouts="strided", inplace=True)
    assert not kinds(report)


@pytest.mark.parametrize(
    ("expression", "reference", "warnings"),
    [
        ("x != x ? x : x > 0 ? x : 0", lambda x: np.maximum(x, 0), []),
        ("x < 0 ? 0 : x", lambda x: np.maximum(np.where(True, x, x), 0), []),
        ("x < -1 ? -1 : x > 0 ? 0 : x", lambda x: np.clip(x, -1, 0), []),
        ("1 / (1 + expf(-x))", special.expit, ["underflow?"]),
        ("x * x - 2", lambda x: x * x - 2, None),  # a GPU fuses it, and the CPU device does not
        ("tanhf(x)", np.tanh, []),
        ("xs[n - 1 - i]", np.flip, []),
    ],
)
def test_everyday_formulas(expression, reference, warnings, check_kernel):
    assert warnings in (None, kinds(check_kernel(flat(expression), reference)))


LOOP = "for (long long c = 0; c < cols; ++c)"
TOP = f"float top = row[0]; {LOOP} top = fmaxf(top, row[c]); if (isinf(top)) top = 0;"
MOMENTS = f"""float mean = 0, squares = 0;
{LOOP} mean += row[c];
mean /= cols;
{LOOP} squares += (row[c] - mean) * (row[c] - mean);"""


def normalised(x, eps):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


@pytest.mark.parametrize(
    ("body", "reference"),
    [
        (f"float s = 0; {LOOP} out[r * cols + c] = s += row[c];", lambda x: x.cumsum(-1)),
        (
            f"{TOP} float s = 0; {LOOP} s += expf(row[c] - top); out[r] = top + logf(s);",
            lambda x: special.logsumexp(x, -1),
        ),
        (f"{MOMENTS} out[r] = sqrtf(squares / cols);", lambda x: x.std(-1)),
        (
            f"{MOMENTS} const float scale = rsqrtf(squares / cols + 1e-5f);"
            f"{LOOP} out[r * cols + c] = (row[c] - mean) * scale;",
            lambda x: normalised(x, 1e-5),
        ),
        (
            f"float mean = 0, m2 = 0; {LOOP} {{ const float step = row[c] - mean;"
            "mean += step / (c + 1); m2 += step * (row[c] - mean); } out[r] = m2 / cols;",
            lambda x: x.var(-1),
        ),
        (
            f"{TOP} float s = 0; {LOOP} s += expf(row[c] - top); out[r] = logf(s) - (*row - top);",
            lambda x: special.logsumexp(x - x[:, :1], -1),
        ),
    ],
    ids=["scan", "logsumexp", "std", "layer_norm", "welford", "cross_entropy"],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_longest_chains_of_float32_roundings(body, reference, seed, check_kernel):
    waive = ["infinity"] * ("*row" in body)  # where this reference gives inf - inf
    check_kernel(serial_rows(body), reference, shapes="rows", seed=seed, waive=waive)


@pytest.mark.parametrize(
    ("launch", "reference", "options"),
    [
        (flat("0.9f * x + 0.1f * y", "xy"), lambda x, y: 0.9 * x + 0.1 * y, {}),
        (
            flat("x / (1 + expf(-x)) * y", "xy"),
            lambda x, y: x * special.expit(x) * y,
            {"domain": (-100, 100), "waive": "subnormals"},
        ),
        (flat("fma(x, y, x)", "xy", "double"), lambda x, y: x * y + x, {"dtypes": ["f8"] * 2}),
    ],
    ids=["axpby", "swiglu", "fma"],
)
def test_formulas_of_two_inputs(launch, reference, options, check_kernel):
    check_kernel(launch, reference, **{"dtypes": TWO} | options)
