"""`gpuops.check` with a signature."""

import re

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import current_options
from tests.checker import harness
from tests.checker.harness import check, kinds
from tests.checker.test_screening import StandIn
from tests.helpers import kernel

FLAT, ROWS = "x: f32[N] -> y: f32[N]", "x: f32[R, C] -> y: f32[R]"
SHORT, SMALL = "1 <= N <= 300", "1 <= R <= 9, 1 <= C <= 300"


def flat(body, parameters="const float* x, float* y"):
    """A launcher with a thread for each element of its first tensor."""
    index = "const long long i = blockIdx.x * 256ll + threadIdx.x;\nif (i >= n) return;\n"
    each = kernel(f"{parameters}, long long n", index + body, "#include <cuda_fp16.h>\n")
    return lambda *a: each((-(-a[0].size // 256),), (256,), (*a, np.int64(a[0].size)))


def rows(body, parameters="const float* x, float* y"):
    """A launcher with a thread for each row."""
    row = "const long long r = blockIdx.x;\nconst auto* row = x + r * c;\n"
    each = kernel(f"{parameters}, long long c", row + body, "#include <cuda_fp16.h>\n")
    return lambda *a: each((len(a[0]),), (1,), (*a, np.int64(a[0].shape[1])))


def summing(limit):
    return rows(f"float s = 0; for (int j = 0; j < {limit}; ++j) s += row[j]; y[r] = s;")


def row_sum(x):
    return x.sum(-1)


def recorded(signature, reference, **options):
    """The arguments that a launcher gets, as host values. It returns the right answer."""
    calls = []

    def launch(x, second):
        if current_options().sample:  # it is only asked for its grid
            return None
        calls.append([own.get() if isinstance(own, gpuops.Tensor) else own for own in (x, second)])
        with np.errstate(all="ignore"):
            return gpuops.asarray(reference(*calls[-1]), "float32")

    report = check(launch, reference, signature=signature, max_elements=5000, **options)
    assert report.ok, report
    return calls


def test_each_dimension_grows_long_while_the_other_stays_small():
    seen = set()

    def launch(x, y):
        seen.add(x.shape)
        if len(x):
            right(x, y)

    right = summing("c")
    assert check(launch, row_sum, signature=ROWS).ok
    for axis in (0, 1):
        assert any(not shape[axis] for shape in seen)
        lengths = {shape[axis] for shape in seen if shape[1 - axis] <= 7}
        assert {1, 2, 3, 7, 31, 32, 33, 255, 256, 257, 1025, 4103, 65_543} <= lengths
    assert max(rows * columns for rows, columns in seen) > 1 << 32


@pytest.mark.parametrize(
    ("limit", "breach", "condition"),
    [
        ("c / 8 * 8", "C is no multiple of 8", "C % 8 == 0"),
        ("min(c, 1024ll)", "C > 1024", "C <= 1024"),
        ("min(c, (long long)gridDim.x)", "(R < C|C > R)", ""),
    ],
)
def test_a_failure_names_the_condition_that_would_mend_it(limit, breach, condition):
    where = "R <= 64, C <= 2000"
    (failure,) = check(summing(limit), row_sum, signature=ROWS, where=where).failures
    assert re.search(f"It fails only when {breach}", failure.message)
    declared = re.search(r'give where="(.*)"', failure.message)[1]
    assert declared.endswith(condition)
    assert check(summing(limit), row_sum, signature=ROWS, where=declared).ok


def test_a_size_that_the_kernel_itself_names_is_tried():
    report = check(summing("c - (c == 1733)"), row_sum, signature=ROWS, where="1 <= R <= 3")
    assert "C = 1,733" in report.failures[0].message


def test_a_failure_names_a_scalars_condition():
    launch = flat("y[i] = 2 * x[i];", "const float* x, float beta, float* y")
    signature = "x: f32[N], beta: f32 -> y: f32[N]"
    report = check(launch, lambda x, beta: 2 * x + beta, signature=signature, where=SHORT)
    assert "It fails only when beta is not 0" in report.failures[0].message


@pytest.mark.parametrize(("body", "words"), [("if (i < n / 4 * 4) ", "N % 4 == 0"), ("x++; ", "")])
def test_a_factor_of_zero_is_not_offered_as_a_contract(body, words):
    launch = flat(f"{body}y[i] += a * x[i];", "const float* x, float* y, float a")
    signature = "x: f32[N], y: f32[N], a: f32 -> y"
    report = check(launch, lambda x, y, a: y + a * x, signature=signature, where=SHORT)
    assert not report.ok
    assert words in str(report)
    assert "a == 0" not in str(report)


def test_max_elements_bounds_a_signatures_outputs_too():
    each = kernel(
        "const float* a, float* c, int n", "c[blockIdx.x * n + blockIdx.y] = a[blockIdx.x];"
    )

    def launch(a, c):
        assert c.size <= 10_000
        each(c.shape, (1,), (a, c, np.int32(len(a))))

    form = {"signature": "a: f32[N] -> c: f32[N, N]", "where": "N > 0", "max_elements": 10_000}
    assert kinds(check(launch, lambda a: np.tile(a[:, None], len(a)), **form)) == []


def test_scalars_vary_and_come_as_numpy_scalars_and_python_numbers():
    types = set()

    def reference(x, s):
        types.add(type(s))
        return x * np.float32(s)

    scalars = [s for _, s in recorded("x: f32[N], s: f32 -> f32[N]", reference)]
    assert {0, 1, -1} < set(scalars)
    assert {type(s) for s in scalars} == {np.float32}
    assert float in types


def test_indices_keep_their_conditions_repeat_and_touch_both_ends():
    signature, where = "x: f32[V], ids: i64[T] -> f32[T]", "0 <= ids < V, T > 0"
    calls = [(len(x), ids) for x, ids in recorded(signature, np.take, where=where)]
    assert all(0 <= ids.min() <= ids.max() < size for size, ids in calls)
    assert any(size > 1000 and {0, size - 1} <= set(ids) for size, ids in calls)
    assert any(size > 3 and len(set(ids)) == 1 < len(ids) for size, ids in calls)
    for _, ids in recorded(signature, np.take, where=f"{where}, distinct(ids), sorted(ids)"):
        assert (np.diff(ids) > 0).all()


def test_a_domain_goes_by_name():
    signature, domain = "x: f32[N], w: f32[N] -> f32[N]", {"w": (2, 3)}
    calls = recorded(signature, np.multiply, domain=domain, where=SHORT)
    assert all(2 <= w.min() <= w.max() <= 3 for _, w in calls)
    assert any(np.isnan(x).any() for x, _ in calls)


@pytest.mark.parametrize(("guard", "found"), [("", []), ("if (i != 40) ", ["unwritten"])])
def test_a_launcher_may_return_its_outputs(guard, found):
    body = f"x[i] += 1; {guard}y[i] = one[0];"
    into = flat(body, "float* x, const float* one, float* y")

    def wrapper(x):
        y = gpuops.empty(x.shape, "float32")
        into(x, gpuops.full(1, 1, "float32"), y)
        return y

    signature = "x: f32[N] -> y: f32[N], x"
    report = check(wrapper, lambda x: (np.ones(x.shape), x + 1), signature=signature, where=SHORT)
    assert kinds(report) == found


@pytest.mark.parametrize(
    ("launch", "reference", "words"),
    [
        (lambda x: None, np.positive, "must return y"),
        (lambda x: gpuops.zeros(x.shape, "float16"), np.positive, "returned float16"),
        (lambda x, y: None, np.sum, r"gives the shape \(\) for y"),
        (lambda x, y: None, np.modf, "1 output"),
    ],
)
def test_a_result_that_breaks_the_signature_is_refused(launch, reference, words):
    with pytest.raises(gpuops.UsageError, match=words):
        check(launch, reference, signature=FLAT)


@pytest.mark.parametrize(("step", "found"), [(2, []), (4, ["unwritten"])])
def test_a_masked_part_of_the_output_is_unspecified(step, found):
    def reference(x):
        return np.ma.array(x, mask=np.arange(x.size) % 2)

    launch = flat(f"if (i % {step} == 0) y[i] = x[i];")
    assert kinds(check(launch, reference, signature=FLAT, where=SHORT)) == found


VECTOR = "if (i % 4 == 0) *(float4*)(y + i) = *(const float4*)(x + i);"
ASSUMPTIONS = {
    "misaligned": (VECTOR, np.positive, "N % 4 == 0, " + SHORT),
    "nan": ("y[i] = fmaxf(x[i], 1);", lambda x: np.maximum(x, 1), SHORT),
    "signed-zero": ("y[i] = x[i] + 0.f;", np.positive, SHORT),
    "cancellation": ("y[i] = expf(x[i]) - 1 + 0 * (x[i] == 7);", lambda x: np.expm1(x) + 0, SHORT),
    "empty": ("y[i] = x[i];", np.positive, "N <= 300"),
    "index-overflow": ("y[(int)i] = x[i];", np.positive, "N > 0"),
}


@pytest.mark.parametrize("kind", ASSUMPTIONS)
def test_an_assumption_is_one_line_whose_argument_declares_it_and_fails_if_strict(kind):
    body, reference, where = ASSUMPTIONS[kind]
    form = {"launch": flat(body), "reference": reference, "signature": FLAT, "where": where}
    report = check(**form)
    assert kinds(report) == [f"{kind}?"]
    line, _, _ = str(report).splitlines()
    name, value = re.search(r'Declare (\w+)="?(.*?)"?\.$', line).groups()
    assert kinds(check(**form | {name: int(value) if value.isdigit() else value})) == []
    assert not check(**form, strict=True).ok


def test_a_grid_past_its_limit_is_an_assumption():
    each = kernel("const float* x, float* y", "y[blockIdx.y] = x[blockIdx.y];")
    report = check(
        lambda x, y: each((1, len(x)), (1,), (x, y)), np.positive, signature=FLAT, where="N > 0"
    )
    assert kinds(report) == ["grid-limit?"]
    assert 'where="N > 0, N <= 65535"' in report.warnings[0].message


def test_a_mask_of_minus_infinity_must_be_handled():
    body = """float top = -INFINITY, s = 0;
    for (int j = 0; j < c; ++j) {
        const float next = fmaxf(top, row[j]);
        s = s * expf(top - next) + expf(row[j] - next), top = next;
    }
    y[r] = top + logf(s);"""
    form = rows(body), lambda x: np.logaddexp.reduce(x, -1)
    assert kinds(check(*form, signature=ROWS, where=SMALL))[0] == "infinity"
    assert check(*form, signature=ROWS, where=SMALL, waive="infinity").ok


def test_an_input_that_a_zero_scalar_switches_off_may_hold_nan():
    launch = flat("y[i] = x[i] + beta * y[i];", "const float* x, float* y, float beta")
    form = {"signature": "x: f32[N], y: f32[N], beta: f32 -> y", "where": SHORT}

    def reference(x, y, beta):
        return x + beta * y if beta else x

    assert kinds(check(launch, reference, **form))[0] == "ignored-input"
    assert check(launch, reference, **form, waive="nan").ok
    assert check(launch, lambda x, y, beta: x + beta * y, **form).ok


def test_rounding_on_the_way_is_named_and_can_be_declared():
    form = flat("y[i] = 3 * (float)(half)x[i];"), lambda x: 3 * x
    options = {"signature": FLAT, "where": SHORT + ", -1000 <= x <= 1000"}
    report = check(*form, **options)
    assert 'precision="float16"' in str(report)
    assert not report.ok
    assert check(*form, **options, precision="float16").ok
    assert not check(flat("y[i] = 3.1f * x[i];"), form[1], **options, precision="float16").ok


def test_a_float32_angle_of_an_integer_position_is_such_a_rounding():
    launch = flat("y[i] = x[i] * cosf(at[i] * 0.3f);", "const float* x, const int* at, float* y")
    form = launch, lambda x, at: x * np.cos(at * 0.3)
    options = {"signature": "x: f32[N], at: i32[N] -> f32[N]", "where": f"{SHORT}, 0 <= at < 99999"}
    report = check(*form, **options)
    assert report.ok
    assert 'Declare precision="float32"' in str(report)
    assert "precision?" not in kinds(check(*form, **options, precision="float32"))


@pytest.mark.parametrize(("rounding", "is_ok"), [("rintf", True), ("roundf", False)])
def test_a_near_tie_may_round_either_way_but_an_exact_one_may_not(rounding, is_ok):
    launch = flat(f"y[i] = {rounding}(x[i] * (1 / s));", "const float* x, float s, int* y")
    signature = "x: f32[N], s: f32 -> i32[N]"
    where = f"{SHORT}, -1e4 <= x <= 1e4, 0.01 <= s <= 2"
    assert check(launch, lambda x, s: np.rint(x / s), signature=signature, where=where).ok == is_ok


def test_special_values_go_into_each_input_in_turn():
    body = "float s = 0; for (int j = 0; j < c; ++j) s += row[j] + fmaxf(w[j], 0); y[r] = s;"
    launch = rows(body, "const float* x, const float* w, float* y")
    form = launch, lambda x, w: (x + np.maximum(w, 0)).sum(-1)
    assert "nan" in kinds(check(*form, ["float32"] * 2, [[(3, 9), (9,)]]))


def test_a_maximum_meets_minus_zero_among_negatives():
    body = """y[r] = -INFINITY;
    for (int j = 0; j < c; ++j)
        if (row[j] >= 0) atomicMax((int*)y + r, __float_as_int(row[j]));
        else atomicMin((unsigned*)y + r, __float_as_uint(row[j]));"""
    report = check(rows(body), lambda x: x.max(-1), ["float32"], [[(3, 9)]], waive="nan")
    assert kinds(report) == ["signed-zero"]


def test_a_quadratic_reference_is_not_given_a_length_that_would_fill_the_memory():
    def reference(x):
        assert len(x) < 20_000
        return np.diag(x).max(-1)

    report = check(flat("y[i] = x[i];"), reference, signature=FLAT, where="N > 0, 1 <= x <= 9")
    assert kinds(report) == ["not-run?"]
    assert "No value was compared past N = 4,103" in str(report)


def test_a_finding_is_saved_with_its_dimensions_and_replays(tmp_path):
    parameters, signature = "const float* x, int V, float s, float* y", "x: f32[N], V: i32, s: f32"
    options = {"signature": f"{signature} -> y: f32[N]", "where": f"{SHORT}, N % V == 0"}

    def reference(x, V, s):
        return x * s + V

    wrong, right = (flat(f"y[i] = x[i] * s + {v};", parameters) for v in ("min(V, 4)", "V"))
    (failure,) = check(wrong, reference, **options, save=tmp_path).failures
    assert "N = 5, V = 5" in failure.message
    replayed = check(wrong, reference, **options, replay=failure.saved)
    assert (kinds(replayed), replayed.cases) == ([failure.kind], 1)
    assert check(right, reference, **options, replay=failure.saved).ok
    with pytest.raises(gpuops.UsageError, match="do not meet the signature"):
        check(right, reference, **options | {"where": "N % 8 == 0"}, replay=failure.saved)


def test_a_gpu_is_spared_the_cases_that_an_assumption_forbids():
    gpu, launch, addresses = StandIn(), flat(VECTOR), []

    def watched(x, y):
        addresses.extend([x.address % 16, y.address % 16] * (x.device is gpu))
        launch(x, y)

    where = "N % 4 == 0, " + SHORT
    report = gpuops.check(watched, np.positive, signature=FLAT, where=where, device=gpu)
    assert (kinds(report), report.device, set(addresses)) == (["misaligned?"], "cuda:0", {0})


def test_the_fixture_takes_a_signature(check_kernel):
    with pytest.raises(gpuops.ValidationError, match="N = 1"):
        check_kernel(flat("y[i] = x[i];"), np.negative, signature=FLAT, where=SHORT)


def test_a_gross_error_is_not_called_close_and_gets_no_tolerance():
    launch = harness.flat("0.5f * fminf(x, 50) * (1 + tanhf(x))")
    waived = ["nan", "infinity"]
    report = check(launch, lambda x: 0.5 * x * (1 + np.tanh(x)), waive=waived, max_elements=5000)
    assert kinds(report) == ["wrong-value"]
    assert report.failures[0].inputs[0] > 50
    assert "would pass" not in str(report)


def test_the_smallest_case_shows_the_element_that_matters():
    launch = rows("float s = 0; for (int j = 0; j < c; ++j) s += row[j % 32]; y[r] = s;")
    report = check(launch, row_sum, ["float32"], [[(1, 64)]])
    assert re.search(r"\(1, 64\) = all 1.0, but \[0, \d+\] = 0.0\n", str(report))


def test_a_mean_of_one_term_is_not_taken_for_a_selection():
    launch = rows("y[r] = expf(row[0]) * row[1] / expf(row[0]);")

    def reference(x):
        weights = np.exp(x[:, :1])
        return (weights / weights.sum(-1, keepdims=True) * x[:, 1:]).sum(-1)

    assert kinds(check(launch, reference, ["float32"], [[(99, 2)]], domain=(-3, 3))) == []


def test_a_distribution_is_asked_only_for_its_inputs_shape():
    asked = set()
    own = gpuops.Distribution("own", lambda rng, shape, _: asked.add(shape) or rng.random(shape))
    assert check(summing("c"), row_sum, ["float32"], [[(5, 2)]], domain=[own]).ok
    assert asked == {(5, 2)}


def test_without_a_signature_assumptions_only_warn_if_strict_is_false():
    each = kernel("const float* x, float* y", "y[blockIdx.y] = fmaxf(x[blockIdx.y], 1);")
    form = lambda x, y: each((1, len(x)), (1,), (x, y)), lambda x: np.maximum(x, 1)
    assert sorted(kinds(check(*form, strict=False))) == ["empty?", "grid-limit?", "nan?"]
    assert sorted(set(kinds(check(*form)))) == ["launch", "nan"]


def test_a_large_fixed_grid_does_not_keep_a_dimension_short():
    body = """const long long i = blockIdx.x * 1024ll + threadIdx.x;
    if (i < n && i < 60000 + blockDim.x) y[i] = x[i];"""
    each = kernel("const float* x, float* y, long long n", body)

    def launch(x, y):
        each((200,), (1024,), (x, y, np.int64(x.size)))

    report = check(launch, np.positive, signature=FLAT, where="0 < N < 70000", layouts="aligned")
    assert kinds(report) == ["unwritten"]


def test_a_missing_bounds_check_names_the_product_that_must_fill_whole_blocks():
    each = kernel("float* x", "x[blockIdx.x * 32 + threadIdx.x] *= 2;")
    form = lambda x: each((-(-x.size // 32),), (32,), (x,)), lambda x: 2 * x
    report = check(*form, signature="x: f32[R, C] -> x", where="R <= 99, C <= 99")
    assert "It fails only when R * C is no multiple of 32" in report.failures[0].message


def test_partial_sums_in_a_declared_precision_may_leave_its_range():
    body = "half s = 0; for (int j = 0; j < c; ++j) s += row[j] * half(900); y[r] = s;"
    launch = rows(body, "const half* x, half* y")
    form = launch, lambda x: (900 * x).sum(-1)
    options = {"signature": "x: f16[R, C] -> f16[R]", "where": "1 <= R <= 4, 1 <= C <= 16"}
    assert "overflow" in kinds(check(*form, **options))
    assert check(*form, **options, precision="float16").ok


def test_each_dimension_of_an_unguarded_tile_gets_its_multiple():
    body = """const int r = blockIdx.y * 128 + threadIdx.x, j = blockIdx.x * 2;
    float s = 0, t = 0;
    for (int k = 0; k < K / 8 * 8; ++k)
        s += a[r * K + k] * b[k * N + j], t += a[r * K + k] * b[k * N + j + 1];
    c[r * N + j] = s, c[r * N + j + 1] = t;"""
    tile = kernel("const float* a, const float* b, float* c, int K, int N", body)

    def launch(a, b, c):
        tile((-(-b.shape[1] // 2), -(-len(a) // 128)), (128,), (a, b, c, *map(np.int32, b.shape)))

    signature = "a: f32[M, K], b: f32[K, N] -> f32[M, N]"
    report = check(launch, np.matmul, signature=signature, where="M < 400, K < 200, N < 200")
    (failure,) = report.failures
    assert 'M % 128 == 0, K % 8 == 0, N % 2 == 0"' in failure.message


def test_a_padding_of_zero_is_an_ordinary_case():
    body = "if (threadIdx.x < n + p) y[threadIdx.x] = threadIdx.x < n && p ? x[threadIdx.x] : 0;"
    pad = kernel("const float* x, int p, float* y, int n", body)
    form = (
        lambda x, p, y: pad((1,), (99,), (x, p, y, np.int32(len(x)))),
        lambda x, p: np.pad(x, (0, p)),
    )
    report = check(*form, signature="x: f32[N], P: i32 -> f32[N + P]", where="N + P < 99")
    assert kinds(report) == ["wrong-value"]


def test_an_argmax_that_breaks_ties_its_own_way_passes_on_distinct_values():
    body = """int best = -1;
    for (int j = 0; j < c; ++j) if (row[j] >= (best < 0 ? -INFINITY : row[best])) best = j;
    y[r] = best;"""
    form = rows(body, "const float* x, int* y"), lambda x: x.argmax(-1)
    signature = "x: f32[R, C] -> i32[R]"
    (failure,) = check(*form, signature=signature, where=SMALL).failures
    where = re.search(r'tie otherwise .* where="(.*)"', failure.message)[1]
    assert all(check(*form, signature=signature, where=where, seed=seed).ok for seed in (0, 1))


@pytest.mark.parametrize(
    ("scale", "is_ok"), [("1 / fmaxf(sqrtf(s), 1e-12f)", True), ("rsqrtf(fmaxf(s, 1e-12f))", False)]
)
def test_an_epsilon_in_the_wrong_place_shows_on_small_rows(scale, is_ok):
    body = "float s = 0; for (int j = 0; j < c; ++j) s += row[j] * row[j];\n"
    launch = rows(body + f"y[r] = row[0] * ({scale});")

    def reference(x):
        return x[:, 0] / np.maximum(np.linalg.norm(x, axis=-1), 1e-12)

    assert check(launch, reference, signature=ROWS, where=SMALL).ok == is_ok
