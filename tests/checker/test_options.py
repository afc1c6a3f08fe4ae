import json
import re

import numpy as np
import pytest

import gpuops
from tests.checker.harness import check, flat, kinds, launcher, serial_rows
from tests.helpers import kernel

SMALL = {"shapes": [[(3,)], [(2000,)]]}  # quick, where sizes are not the point
RELU, DROPS_NAN = lambda x: np.where(x <= 0, 0.0, x), flat("x > 0 ? x : 0")


@pytest.mark.parametrize(
    ("launch", "reference", "kind", "waiver"),
    [
        (DROPS_NAN, RELU, "nan", "NaN"),
        (flat("isinf(x) ? 0 : x"), np.positive, "infinity", "infinity"),
        (flat("fabsf(x) < 1e-38f ? 0 * x : x"), np.positive, "subnormals", "subnormals"),
        (flat("0 - x"), np.negative, "signed-zero", "signed zero"),
        (flat("sqrt(x * x)"), np.abs, "extremes", ["extremes"]),
    ],
)
def test_one_argument_waives_a_class(launch, reference, kind, waiver):
    assert kind in kinds(check(launch, reference))
    assert kinds(check(launch, reference, waive=waiver)) == []


def test_each_cause_gets_its_own_finding_and_a_waiver_hides_no_other():
    launch = flat("isnan(x) ? 1 : isinf(x) ? 2 : x + 0.f")
    assert sorted(kinds(check(launch, np.positive))) == ["infinity", "nan", "signed-zero"]
    assert sorted(kinds(check(launch, np.positive, waive="nan"))) == ["infinity", "signed-zero"]


@pytest.mark.parametrize(
    "domain", [(0, 1), (0.5, np.inf), gpuops.uniform(0, 9), [gpuops.log_uniform(1, 1e30)]], ids=str
)
def test_no_input_leaves_the_domain(domain):
    assert kinds(check(flat("x >= 0 ? x : 7"), np.positive, domain=domain)) == []


def test_the_ends_of_a_domain_are_tried():
    (failure,) = check(flat("x < 7.25f ? x : 0"), np.positive, domain=(1, 7.25)).failures
    assert failure.inputs[0].tolist() == [7.25]


SLOPPY_SUM = "float s = 0; for (int c = 0; c < cols; ++c) s += row[c]; out[r] = s * 1.0001f;"


@pytest.mark.parametrize(
    ("launch", "reference", "options"),
    [
        (flat("__expf(x)"), np.exp, {"domain": (-80, 80)}),
        (flat("expf(x) - 1"), np.expm1, {"waive": "signed_zero"}),
        (serial_rows(SLOPPY_SUM), lambda x: x.sum(-1), {"shapes": [[(3, 2)], [(5, 500)]]}),
    ],
)
def test_the_limit_that_is_suggested_passes_and_half_of_it_does_not(launch, reference, options):
    (failure,) = check(launch, reference, **options).failures
    limits = {name: float(x) for name, x in re.findall(r"(ulp|[ra]tol)=([^ ,]+)", failure.message)}
    assert check(launch, reference, **options, **limits).ok
    assert not check(launch, reference, **options, **{k: v / 2 for k, v in limits.items()}).ok


def test_a_limit_replaces_the_default():
    assert not check(flat("expf(x)"), np.exp, ulp=0, **SMALL).ok


def test_a_share_may_be_wrong():
    launch = flat("i % 100 == 1 ? 0 : x")
    assert check(launch, np.positive, mismatches=0.02, **SMALL).ok
    assert not check(launch, np.positive, mismatches=0.005, **SMALL).ok


@pytest.mark.parametrize(
    ("limits", "warns"), [({"atol": 10}, True), ({"rtol": 1}, True), ({"atol": 1e-3}, False)]
)
def test_a_limit_that_zeros_would_pass_draws_a_warning(limits, warns):
    assert kinds(check(flat("x"), np.positive, **limits, **SMALL)) == ["loose-limit?"] * warns


@pytest.mark.parametrize(
    ("options", "ftz", "expected"),
    [
        (["-ftz=true"], None, []),
        (["--use_fast_math"], None, []),
        (["-ftz=true"], False, ["subnormals"]),
    ],
)
def test_flush_to_zero_follows_the_kernels_options(options, ftz, expected):
    report = check(flat("x * 0.5f", options=options), lambda x: x / 2, ftz=ftz, **SMALL)
    assert [each.kind for each in report.failures] == expected


def test_but_it_excuses_no_float64():
    launch = flat("fabs(x) < 1e-308 ? 0 * x : x", type="double", options=["-ftz=true"])
    assert kinds(check(launch, np.positive, ["float64"], **SMALL)) == ["subnormals"]


PAIRS = kernel(
    "const float* x, float* out, long long n",
    """const long long i = (blockIdx.x * 256LL + threadIdx.x) * 4;
    if (i + 4 <= n && (size_t(x) | size_t(out)) % 8 == 0) *(float4*)(out + i) = *(float4*)(x + i);
    else for (long long j = i; j < min(i + 4, n); ++j) out[j] = x[j];""",
)


def test_a_test_of_alignment_that_asks_too_little_fails_unless_alignment_is_promised():
    (failure,) = check(launcher(PAIRS), np.positive, **SMALL).failures
    assert (failure.kind, "8 bytes off" in failure.message) == ("misaligned", True)
    assert check(launcher(PAIRS), np.positive, layouts="aligned", **SMALL).ok


def test_a_launcher_may_name_an_updated_input_again_as_its_output():
    add = flat("x + y", "xy")
    assert check(lambda x, y, out: add(x, y, out), np.add, ["f4"] * 2, updates=[1]).ok


def test_a_finding_is_shrunk_to_the_smallest_size_and_the_plainest_values():
    (failure,) = check(flat("i > 300 && x > 1.5f ? 0 : x"), np.positive).failures
    (x,) = failure.inputs
    assert x.shape == (302,)
    assert x[-1] == np.rint(x[-1]) > 1.5
    assert np.mean(x == 1) > 0.8


def test_a_report_is_false_and_raises_only_for_a_failure():
    passed, failed = (check(DROPS_NAN, RELU, waive=each, **SMALL) for each in ("nan", ()))
    passed.raise_for_failure()
    assert (bool(passed), bool(failed)) == (True, False)
    with pytest.raises(gpuops.ValidationError, match=r"FAILED nan(?s:.*)1 failure and 0 warnings"):
        failed.raise_for_failure()


def test_an_exception_at_one_size_is_a_finding():
    def launch(x, out):
        assert x.size != 33, "no odd warps"
        DROPS_NAN(x, out)

    (failure,) = check(launch, RELU, waive="nan").failures
    assert (failure.kind, failure.inputs[0].size) == ("exception", 33)
    assert "no odd warps" in failure.message


def test_an_endless_kernel_is_reported_once(monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "100000")
    body = "while (*(volatile float*)x == *(volatile float*)x) {}"
    spin = launcher(kernel("const float* x, float* out, long long n", body))
    report = check(spin, np.positive)
    assert (kinds(report), report.cases) == (["endless"], 1)


@pytest.mark.parametrize(
    ("launch", "error", "reason"),
    [
        (flat("nonsense"), gpuops.CompileError, "does not compile"),
        (flat('x; asm volatile("pmevent 1;")'), gpuops.DeviceError, "pmevent"),
        (launcher(PAIRS, np.int32), gpuops.DTypeError, "np.int64"),
        (lambda x, out: x.get_nothing(), gpuops.UsageError, "launcher raised AttributeError"),
    ],
)
def test_what_cannot_run_at_all_raises(launch, error, reason):
    with pytest.raises(error, match=reason):
        check(launch, np.positive)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"dtypes": "float32"}, "dtypes is a list"),
        ({"dtypes": []}, "1 to 16 inputs"),
        ({"shapes": "row"}, "did you mean 'rows'"),
        ({"shapes": [(3, 4)]}, r"1 shape\(s\) each"),
        ({"shapes": [[(2**20, 2**10)]]}, "at most 67,108,864"),
        ({"shapes": [[(0,)]]}, "no case has elements"),
        ({"layouts": ["stride"]}, "did you mean 'strided'"),
        ({"waive": "nans"}, "did you mean 'nan'"),
        ({"updates": [1]}, "from 0 to 0"),
        ({"output_init": 0, "inplace": True}, "drop inplace"),
        ({"output": ["f4", "f4"]}, "gives 1 result"),
        ({"output": "int8"}, "does not fit"),
        ({"max_elements": 0}, "above 0"),
        ({"domain": (2, 1)}, "a domain is"),
        ({"domain": (1e39, 1e40)}, "holds no value"),
        ({"ulp": -1}, "at least 0"),
        ({"seed": "1"}, "whole number"),
        ({"tier": "ful"}, "did you mean 'full'"),
        ({"reference": None}, "two functions"),
        ({"reference": lambda x: None}, "must give real arrays"),
        ({"reference": lambda x, y: x}, "reference raised TypeError"),
        ({"save": "/dev/null/folder"}, "cannot save"),
    ],
)
def test_bad_arguments(options, reason):
    with pytest.raises(gpuops.UsageError, match=reason):
        check(DROPS_NAN, **{"reference": RELU} | options)


SAVED = {
    "nan": (DROPS_NAN, RELU, SMALL),
    "misaligned": (launcher(PAIRS), np.positive, SMALL),
    "index-overflow": (flat("xs[int(i)]"), np.positive, {}),
    "wrong-value": (
        launcher(kernel("short* x, short* out, long long n", "if (!threadIdx.x) *out = 0;")),
        np.positive,
        {"dtypes": ["bfloat16"], "shapes": [[(1,)]]},
    ),
}


@pytest.mark.parametrize("kind", SAVED)
def test_saved_inputs_replay_that_finding_alone(kind, tmp_path):
    launch, reference, options = SAVED[kind]
    (failure,) = check(launch, reference, save=tmp_path / "a b", **options).failures
    assert list((tmp_path / "a b").iterdir()) == [failure.saved]
    again = check(launch, reference, replay=failure.saved, **options)
    assert (again.cases, kinds(again)) == (1, [kind])
    assert again.failures[0].message == failure.message


def version_1(path, **changes):
    """As the first release writes it. Every later one must read this."""
    header = {"format": "gpuops-inputs", "version": 1, "kind": "nan", "dtypes": ["float32"]}
    header |= {"data": "special values", "is_biased": False, "layout": "offset", "laid_out": 0}
    header |= {"in_place": None, "repeats": False}
    np.savez(path, header=json.dumps(header | changes), input0=np.float32([np.nan]))
    return path


def test_a_file_of_version_1_fails_the_wrong_kernel_and_passes_the_mended_one(tmp_path):
    path = version_1(tmp_path / "nan.npz")
    assert kinds(check(DROPS_NAN, RELU, replay=path)) == ["nan"]
    assert kinds(check(flat("x <= 0 ? 0 : x"), RELU, replay=path)) == []


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: version_1(path, version=4), "version 4; upgrade"),
        (lambda path: version_1(path, dtypes=["int8"]), "it holds int8"),
        (lambda path: version_1(path, layout=7), "damaged"),
        (lambda path: version_1(path, in_place=3), "damaged"),
        (lambda path: version_1(path, schedule={"warps": -1}), "damaged"),
        (lambda path: path.write_bytes(version_1(path).read_bytes()[:-30]), "damaged"),
        (lambda path: np.savez(path, header=np.array([print])), "damaged"),
        (lambda path: None, "No such file"),
    ],
)
def test_a_file_that_cannot_be_replayed(damage, reason, tmp_path):
    damage(tmp_path / "saved.npz")
    with pytest.raises(gpuops.UsageError, match=f"cannot replay .*{reason}"):
        check(DROPS_NAN, RELU, replay=tmp_path / "saved.npz")
