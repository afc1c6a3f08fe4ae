"""`gpuops validate --using`, on NumPy's and CuPy's arrays."""

import shlex
import shutil
from pathlib import Path

import pytest

from gpuops.errors import UsageError
from gpuops.jobs.last_failures import last_failures
from gpuops.jobs.plan import RunPlan
from gpuops.jobs.settings import Settings, resolve
from gpuops.validation.tiers import TIERS
from tests.promises.running import GPUOPS, run, validate
from tests.using.on_numpy import RIGHT

HERE = Path(__file__).parent
ON_NUMPY = str(HERE / "on_numpy.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("using")
    shutil.copy(ON_NUMPY, folder / "my functions.py")
    return folder


@pytest.fixture(scope="module")
def on_numpy(folder):
    return validate(folder, "--using", "my functions.py", "--dtype", "float32")


@pytest.fixture(scope="module")
def on_cupy(folder):
    return validate(folder, "--using", HERE / "on_cupy.py", "--arrays=cupy", "--dtype=float32")


def planned(**settings):
    return RunPlan(Settings(device="cpu", **settings))


@pytest.mark.parametrize("operator", [name for name in RIGHT if name != "matmul"])
def test_a_right_function_passes(on_numpy, operator):
    assert not on_numpy.failures(operator)


def test_an_attribute_that_a_function_lacks_fails_only_the_cases_that_set_it(on_numpy):
    failures = on_numpy.failures("matmul")
    assert set(failures) == {case for case in on_numpy.results("matmul") if "=True" in case}
    assert all("keyword argument '" in each["message"] for each in failures.values())


@pytest.mark.parametrize(
    ("operator", "cause", "words"),
    [
        ("subtract", "mismatch", "actual     3.0"),
        ("abs", "mismatch", "returned complex64[256, 16] for out, not float32[256, 16]"),
        ("floor", "mismatch", "returned float32[1, 4096] for out, not float32[256, 16]"),
        ("trunc", "mismatch", "returned None for out"),
        ("square", "mismatch", "returned 2 result(s), and should return 1"),
        ("negative", "mismatch", "the input x was changed"),
        ("sqrt", "mismatch", "1 element(s) past its end"),
        ("ceil", "exception", "not written yet\nin the call ceil(float32[256, 16])"),
    ],
)
def test_each_fault_fails_its_case(on_numpy, operator, cause, words):
    first = next(iter(on_numpy.failures(operator).values()))
    assert (on_numpy.status, first["cause"]) == (1, cause)
    assert words in first["message"]
    assert "During handling" not in first["message"]


def test_inputs_come_in_the_cases_layouts(on_numpy):
    assert "sliced" in {case.split("/")[2] for case in on_numpy.failures("flip")}
    assert not [case for case in on_numpy.failures("flip") if "/256x16/contiguous/" in case]


def test_it_says_what_matched_and_what_it_left_unchecked(on_numpy):
    assert "my functions.py on numpy arrays matched 15 operators: abs, add, ceil" in on_numpy.stdout
    warnings = "\n".join(on_numpy.report["warnings"])
    assert "not checked: gradients; the output's layouts and writing in place" in warnings
    assert "no kernel ran on the CPU device for add, concat," in warnings
    assert "nothing was sanitized" in on_numpy.stdout
    assert not on_numpy.report["is_sanitized"]


def test_a_failure_is_run_again_by_its_command_and_remembered_apart(on_numpy, folder):
    case, failure = next(iter(on_numpy.failures("subtract").items()))
    again = run(folder, *shlex.split(failure["rerun"]), "--json=run.json")
    assert (again.status, again.failures("subtract")[case]["message"]) == (1, failure["message"])
    assert failure["id"] in last_failures(Settings(project=folder, using="my functions.py"))
    assert not last_failures(Settings(project=folder))  # of the operators' own kernels


def test_shards_in_workers_merge_but_not_with_the_kernels_own(tmp_path, command):
    case = "--case=less/float32/*/contiguous/*"
    for shard in (1, 2):
        flags = "--using=numpy", f"--shard={shard}/2", f"-n{shard - 1}", f"--json={shard}.json"
        assert run(tmp_path, *GPUOPS, "validate", case, *flags).status == 0
    status, merged = command("report", "1.json", "2.json")
    assert (status, merged.count("nothing was sanitized")) == (0, 1)
    assert "numpy on numpy arrays matched 1 operator: less" in merged
    (own := tmp_path / "2.json").write_text(own.read_text().replace('"using"', '"other"'))
    status, mixed = command("report", "1.json", "2.json")
    assert status
    assert "2.json is from another run (using" in mixed


def test_a_kernel_in_the_function_is_sanitized(on_cupy):
    assert not on_cupy.failures("negative") | on_cupy.failures("add")
    assert "no kernel ran on the CPU device for add, floor, so" in "\n".join(
        on_cupy.report["warnings"]
    )
    assert on_cupy.report["is_sanitized"]
    fault = on_cupy.failures("abs")["float32/12x3/contiguous/special"]
    assert (fault["cause"], "y[i] = fabsf(x[i]);" in fault["message"]) == ("fault", True)
    assert "never written" in next(iter(on_cupy.failures("floor").values()))["message"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"using": "json"}, "no operator matches a function of json"),
        ({"using": ON_NUMPY, "operator": ("exp*",)}, "no operator matches a function of"),
        ({"using": ON_NUMPY, "operator": ("add", "gelu")}, "has no function named gelu"),
        ({"using": "missing.py"}, "cannot load missing.py"),
    ],
)
def test_nothing_to_run_is_bad_usage(settings, words):
    with pytest.raises(UsageError, match=words):
        planned(**settings)


def test_settings_are_checked_and_a_files_path_starts_from_the_project(tmp_path, monkeypatch):
    for flags in ({"arrays": "torch"}, {"using": "numpy", "arrays": "jax"}):
        with pytest.raises(UsageError, match="arrays"):
            resolve(flags, tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.gpuops]\nusing = "mine.py"\narrays = "cupy"')
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    settings = resolve({}, inner)
    assert (settings.using, settings.array_library) == ("../mine.py", "cupy")
    assert Settings(using="torch.special").array_library == "torch"


def test_a_dtype_that_the_library_lacks_is_left_out_and_named():
    plan = planned(using="cupy", operator=("astype",))
    assert plan.tests
    assert not [case for case, _ in plan.tests if "float8" in case.id]
    assert any("float8, which CuPy lacks" in warning for warning in plan.warnings)


def test_the_full_tier_gives_each_dtype_every_shape():
    plan = planned(using="numpy", operator=("floor",), tier="full")
    shapes = {case.shapes[0] for case, _ in plan.tests if case.dtype == "float32"}
    assert shapes >= set(TIERS["full"].sweep)
