"""Each kernel in faults/ is wrong when built with -DBUG, and right without it."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special

import gpuops
from tests.checker.harness import check, flat, kinds, launcher, serial_rows
from tests.helpers import kernel

FOLDER = Path(__file__).with_name("faults")
DTYPES = {"f16": "float16", "f32": "float32", "f64": "float64"}
DTYPES |= {"i8": "int8", "u8": "uint8", "i32": "int32"}


def by_row(function):
    return lambda x: function(x, axis=-1)


# The reference, the kinds of finding, and words from the first.
FLAT = {
    "add_f32": (np.add, ["unwritten"], "float32 (3,)"),
    "multiply_f16": (np.multiply, ["out-of-bounds"], "float16 (1,)"),
    "square_f32": (np.square, ["misaligned"], "with out one element off"),
    "invert_u8": (np.invert, ["index-overflow"], "max_elements"),
    "relu_f32": (lambda x: np.where(x <= 0, 0.0, x), ["nan"], "(1,) = [nan]"),
    "abs_f32": (np.abs, ["signed-zero"], "(1,) = [0.0]"),
    "sqrt_f32": (np.sqrt, ["subnormals"], "waive subnormals"),
    "sigmoid_f32": (special.expit, ["overflow"], "00.0]"),
    "elu_f32": (lambda x: np.where(x > 0, x, np.expm1(x)), ["accuracy", "signed-zero"], "atol="),
    "rad2deg_f32": (np.rad2deg, ["accuracy"], "ulp=6"),
    "floor_divide_i32": (np.floor_divide, ["wrong-value"], "int32 (1,)"),
    "abs_i8": (lambda x: np.abs(np.maximum(x, -127)), ["extremes"], "[-128]"),
    "rint_f32": (np.rint, ["wrong-value"], ".5]"),
}
ROWS = {
    "sum_f16": (by_row(np.sum), ["accuracy"], "float16 (1, "),
    "sum_f32_b": (by_row(np.sum), ["race"], "part"),
    "mean_f32": (by_row(np.mean), ["uninitialised"], "part"),
    "norm_f32": (by_row(np.linalg.norm), ["extremes?"], "huge values"),
    "var_f32": (by_row(np.var), ["wrong-value"], ""),
    "softmax_f32_b": (by_row(special.softmax), ["infinity"], "-inf"),
    "softmax_f32_d": (by_row(special.softmax), ["input-changed"], "updates"),
    "argmax_f32_a": (by_row(np.argmax), ["wrong-value"], "float32 (1, 5)"),
    "max_f64": (by_row(np.max), ["warp-mask"], "__shfl_down_sync"),
    "flip_f32": (lambda x: x[..., ::-1], ["in-place"], "with x as the output"),
}
EVERYDAY = {
    "plain_sum_f32": (by_row(np.sum),),
    "serial_sum_f32": (by_row(np.sum),),
    "two_pass_var_f32": (by_row(np.var),),
    "plain_softmax_f32": (by_row(special.softmax),),
    "plain_log_softmax_f32": (by_row(special.log_softmax),),
}
ALL = FLAT | ROWS | EVERYDAY


def check_file(name, *options):
    reference = ALL[name][0]
    dtype = next(DTYPES[each] for each in name.split("_") if each in DTYPES)
    return check(
        launcher(gpuops.Kernel.from_file(FOLDER / f"{name}.cu", options=options)),
        reference,
        [dtype] * getattr(reference, "nin", 1),
        "flat" if name in FLAT else "rows",
        inplace=True,
    )


def test_every_file_is_listed():
    assert {each.stem for each in FOLDER.iterdir()} == set(ALL)


@pytest.mark.parametrize("name", ALL)
def test_the_right_kernel_passes(name):
    report = check_file(name)
    # Its squares really do overflow near 1e20.
    assert kinds(report) == ["extremes?"] * (name == "two_pass_var_f32"), str(report)


@pytest.mark.parametrize("name", FLAT | ROWS)
def test_the_bug_is_found_once_and_named(name):
    _, expected, words = ALL[name]
    report = check_file(name, "-DBUG")
    assert kinds(report) == expected, str(report)
    assert words in [*report.failures, *report.warnings][0].message


COPY = kernel(
    "const float* x, float* out, long long rows, long long cols, long long down, long long across",
    """for (long long r = blockIdx.y; r < rows; r += gridDim.y) {
        const long long c = blockIdx.x * 64LL + threadIdx.x;
        if (c < cols) out[r * cols + c] = x[r * down + c * across];
    }""",
)


@pytest.mark.parametrize(
    ("bug", "expected", "words"),
    [
        (None, [], ""),
        ("ignores strides", ["strides"], "with x padded"),
        ("grid.y", ["launch"], "65535"),
        ("empty", ["launch?"], "Return before launching"),
    ],
)
def test_bugs_in_a_launcher(bug, expected, words):
    def launch(x, out):
        rows, cols = x.shape
        strides = (cols, 1) if bug == "ignores strides" else [each // 4 for each in x.strides]
        grid = -(-cols // 64), rows if bug == "grid.y" else min(rows, 65535)
        if rows or bug == "empty":
            COPY(grid, (64,), (x, out, *map(np.int64, (rows, cols, *strides))))

    report = check(launch, lambda x: x, shapes="rows", layouts="strided")
    assert kinds(report) == expected, str(report)
    assert words in str(report).replace(",535", "535")


def test_an_empty_launch_of_a_flat_kernel_is_a_failure():
    def launch(x, out):
        COPY((-(-x.size // 64),), (64,), (x, out, *map(np.int64, (1, x.size, 0, 1))))

    assert kinds(check(launch, lambda x: x)) == ["launch"]


LOOP = "for (long long c = 0; c < cols; ++c)"


@pytest.mark.parametrize(
    ("launch", "reference", "options", "expected"),
    [
        (flat("__expf(x)"), np.exp, {}, "accuracy"),
        (flat("logf(1 + x)"), np.log1p, {}, "accuracy"),
        (flat("x * (1 + 30 * 0x1p-23f)"), lambda x: x, {}, "accuracy"),
        (flat("floorf(x + 0.5f)"), np.rint, {}, "wrong-value"),
        (flat("x * (x > 0)"), lambda x: np.maximum(x, 0), {}, "signed-zero"),
        (flat("fmaxf(x, y)", "xy"), np.maximum, {"dtypes": ["f4"] * 2}, "nan"),
        (flat("x >= y", "xy"), lambda x, y: 1.0 * (x > y), {"dtypes": ["f4"] * 2}, "wrong-value"),
        (flat("sqrtf(x * x + y * y)", "xy"), np.hypot, {"dtypes": ["f4"] * 2}, "extremes"),
        (flat("sqrtf(x)", type="double"), np.sqrt, {"dtypes": ["f8"]}, "accuracy"),
        (flat("x + blockIdx.x / 3000"), lambda x: x, {}, "wrong-value"),
        (
            flat("(x + y) >> 1", "xy", "int"),
            lambda x, y: (x + y.astype("i8")) >> 1,
            {"dtypes": ["i4"] * 2, "output": "i4"},
            None,
        ),
        (
            serial_rows(f"float m = 0; {LOOP} m = row[c] > m ? row[c] : m; out[r] = m;"),
            by_row(np.max),
            {"shapes": "rows"},
            "wrong-value",
        ),
        (
            serial_rows(f"float s = 0; {LOOP} s += row[c] * (c < 8192); out[r] = s;"),
            by_row(np.sum),
            {"shapes": "rows"},
            None,
        ),
        (
            serial_rows(f"float s = 0; {LOOP} s += row[c]; out[r] = s * (1 + 30 * 0x1p-23f);"),
            by_row(np.sum),
            {"shapes": "rows"},
            "accuracy",
        ),
        (
            serial_rows(f"float s = 0; {LOOP} s += expf(row[c]); out[r] = logf(s);"),
            by_row(special.logsumexp),
            {"shapes": "rows"},
            "overflow",
        ),
        (
            serial_rows("out[r] = x[int(r) * int(cols)];"),
            lambda x: x[:, 0],
            {"shapes": "rows"},
            "index-overflow",
        ),
        (
            serial_rows(f"{LOOP} out[r] += row[c];"),
            by_row(np.sum),
            {"shapes": "rows"},
            "uninitialised",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_bugs_of_the_same_kinds(launch, reference, options, expected):
    report = check(launch, reference, **options)
    assert not report.ok
    assert expected in (None, *kinds(report)), str(report)


@pytest.mark.parametrize(
    ("index", "bound", "expected"),
    [
        ("long long", "n", []),
        ("unsigned", "n", ["index-overflow?"]),
        ("long long", "int(n)", ["index-overflow"]),
    ],
)
def test_indices_that_run_out(index, bound, expected):
    body = f"const {index} i = blockIdx.x * 256LL + threadIdx.x; if (i < {bound}) out[i] = -x[i];"
    launch = launcher(kernel("const double* x, double* out, long long n", body))
    assert kinds(check(launch, np.negative, ["float64"])) == expected
    assert kinds(check(launch, np.negative, ["float64"], max_elements=2**31 - 1)) == []


def test_a_grid_stride_loop_that_counts_in_an_int():
    body = (
        "for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) out[i] = x[i];"
    )
    copy = kernel("const float* x, float* out, long long n", body)
    report = check(lambda x, out: copy((4096,), (256,), (x, out, np.int64(x.size))), lambda x: x)
    assert kinds(report) == ["index-overflow"]


def test_state_that_outlives_a_launch():
    body = "if (!threadIdx.x && !blockIdx.x) { *out = n + (calls++ & 1) * 1e-5f; }"
    count = kernel("const float* x, float* out, long long n", body, "__device__ int calls;\n")
    options = {"shapes": [[(100,)]], "rtol": 1e-3}
    assert kinds(check(launcher(count), lambda x: float(x.size), **options)) == ["nondeterministic"]
    assert check(launcher(count), lambda x: float(x.size), deterministic=False, **options).ok


def test_a_warning_hides_no_fault_in_another_layout():
    body = """const long long i = blockIdx.x * 256LL + threadIdx.x;
    if (i < n) out[i] = 0.3f * x[i] + (n >= 2 && !i ? __ldcg((const float2*)y).x : y[i]);"""
    axpy = kernel("const float* x, const float* y, float* out, long long n", body)
    report = check(launcher(axpy), lambda x, y: 0.3 * x + y, ["f4"] * 2)
    assert kinds(report) == ["misaligned", "cancellation?"]


@pytest.mark.parametrize("size", [1, 4, 9])
def test_small_listed_shapes_meet_every_special_value(size):
    assert kinds(check(flat("x > 0 ? x : -x"), np.abs, shapes=[[(size,)]])) == ["signed-zero"]


def test_a_cast_or_a_selection_must_be_exact():
    body = "const long long i = blockIdx.x * 256LL + threadIdx.x; if (i < n) out[i] = x[i] >> 16;"
    truncate = launcher(kernel("const unsigned* x, short* out, long long n", body))
    assert "accuracy" in kinds(check(truncate, lambda x: x, output="bfloat16"))
    assert not check(serial_rows("out[r] = *row * 3 / 3;"), lambda x: x[:, 0], shapes="rows").ok


def test_halves_that_each_thread_sums_in_half():
    body = """float total = 0;
    for (int lane = 0; lane < 256; ++lane) {
        __half own = 0.f;
        for (long long c = lane; c < cols; c += 256) own += x[blockIdx.x * cols + c];
        total += float(own);
    }
    out[blockIdx.x] = total;"""
    parameters = "const __half* x, __half* out, long long cols"
    each_row = kernel(parameters, body, "#include <cuda_fp16.h>\n")

    def launch(x, out):
        each_row((len(x),), (1,), (x, out, np.int64(x.shape[1])))

    assert not check(launch, by_row(np.sum), ["float16"], "rows").ok


@pytest.mark.parametrize(
    ("body", "reference"),
    [
        ("bool r = false; for (int c = 0; c < min(n, 256); ++c) r |= x[c]; *out = r;", np.any),
        (
            "bool r = true; for (int c = 0; c < (n > 64 ? n - 1 : n); ++c) r &= x[c]; *out = r;",
            np.all,
        ),
    ],
)
def test_a_reduction_of_bools_that_stops_early(body, reference):
    reduce = kernel("const bool* x, bool* out, int n", body)
    report = check(
        lambda x, out: reduce((1,), (1,), (x, out, np.int32(x.size))), reference, ["bool"]
    )
    assert kinds(report) == ["wrong-value", "not-run?"]


def test_a_row_number_that_wraps_where_it_is_read():
    launch = serial_rows("out[r] = x[(r & 0xffff) * cols];")
    assert kinds(check(launch, lambda x: x[:, 0], shapes="rows")) == ["index-overflow"]


def test_waiving_extremes_leaves_infinities():
    assert kinds(check(flat("isinf(x) ? 0 : x"), np.positive, waive="extremes")) == ["infinity"]


@pytest.mark.parametrize(("statement", "expected"), [("while", []), ("if", ["index-overflow"])])
def test_a_grid_capped_at_65535_blocks_needs_a_loop(statement, expected):
    body = f"""long long i = blockIdx.x * 256LL + threadIdx.x;
    {statement} (i < n) out[i] = ~x[i], i += gridDim.x * 256LL;"""
    invert = kernel("const char* x, char* out, long long n", body)

    def launch(x, out):
        invert((min(x.size // 256 + 1, 65535),), (256,), (x, out, np.int64(x.size)))

    assert kinds(check(launch, np.invert, ["int8"])) == expected


def test_the_last_element_of_a_very_long_row():
    body = f"float s = 0; {LOOP} s += c == 65542 ? 0 : row[c]; out[r] = s;"
    assert not check(serial_rows(body), by_row(np.sum), shapes="rows").ok
