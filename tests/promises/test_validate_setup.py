"""Environment variables, settings and workers, as `gpuops validate` meets them."""

from tests.processes import parent_of_commands
from tests.promises.running import HERE, PYTEST, run, validate

OPERATORS = HERE / "setup_operators.py"
LOAD = f"--load={OPERATORS}"
SLOW, CHATTY = (f"{name}/float32/5x35/contiguous/uniform_1_1.9" for name in ("slow", "chatty"))


def files_in(folder):
    return [each for each in folder.rglob("*") if each.is_file()]


def test_the_loop_limit_and_the_cache_folder_reach_a_worker(tmp_path):
    named, usual = tmp_path / "named", tmp_path / "usual"
    arguments = tmp_path, f"--case={SLOW}", LOAD

    limited = {"GPUOPS_LOOP_LIMIT": 1000, "GPUOPS_CACHE_DIR": named, "XDG_CACHE_HOME": usual}
    outcome = validate(*arguments, **limited)
    (result,) = outcome.report["results"]
    assert (outcome.status, result["cause"]) == (1, "fault")
    assert "GPUOPS_LOOP_LIMIT" in result["message"]
    assert len(files_in(named)) > 1  # more than the record of the failure
    assert not files_in(usual / "gpuops")

    assert validate(*arguments, "-n0", GPUOPS_CACHE_DIR=None, XDG_CACHE_HOME=usual).status == 0
    assert files_in(usual / "gpuops")


def test_loaded_operators_run_in_a_worker_that_prints_to_standard_error(tmp_path):
    outcome = validate(tmp_path, f"--case={CHATTY}", LOAD)
    assert outcome.status == 0
    assert int((tmp_path / "parent").read_text()) != parent_of_commands()
    assert ("chatter" in outcome.stdout, "chatter" in outcome.stderr) == (False, True)

    assert validate(tmp_path, f"--case={CHATTY}", LOAD, "-n0").status == 0
    assert int((tmp_path / "parent").read_text()) == parent_of_commands()


def test_a_files_gpu_is_demanded_unless_the_environment_names_a_device(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.gpuops]\ndevice = 'cuda'\nworkers = 0")
    arguments = tmp_path, f"--case={CHATTY}", LOAD
    missing = validate(*arguments, GPUOPS_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert (missing.status, missing.report["verdict"]) == (3, "blocked")
    assert validate(*arguments, GPUOPS_DEVICE="cpu").status == 0


def test_flags_beat_the_file_but_skips_add_up_and_an_operator_sets_aside_its_case(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        f"[tool.gpuops]\nseed = 5\nrepeat = 2\nworkers = 0\ncase = '{SLOW}'\n"
        "skip = {'chatty/*/padded/*' = 'of the file'}"
    )
    flags = "--seed=8", "--dtype=integers", "--skip=chatty/*/offset/*: of the flag"
    outcome = validate(tmp_path, "chatty", LOAD, *flags)
    cases = [each for each in outcome.report["results"] if each["id"] != "coverage"]
    assert outcome.status == 0
    assert {(each["operator"], each["dtype"], each["seed"]) for each in cases} == {
        ("chatty", "int32", 8),
        ("chatty", "int32", 9),
    }
    assert {each["reason"] for each in cases} == {"", "of the file", "of the flag"}
    assert len(outcome.report["results"]) == len(cases) + 1  # the gate runs whatever the dtype


def test_neither_a_choice_of_dtype_nor_an_excuse_gets_past_the_coverage_gate(tmp_path):
    excuses = "--skip=coverage: later", "--xfail=cov*: known"
    outcome = validate(tmp_path, "uncovered", "--dtype=float32", *excuses, LOAD, "-n0")
    (gate,) = outcome.failures("").values()
    assert (outcome.status, gate["verdict"], gate["cause"]) == (1, "failed", "coverage")
    assert "uncovered has no case for int8" in gate["message"]
    assert not outcome.failures("uncovered")


def test_validate_loads_no_installed_pytest_plugin(tmp_path):
    metadata = tmp_path / "meddler-1.0.dist-info"  # `python -m` puts this folder on the path
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: meddler\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nmeddler = meddler\n")
    (tmp_path / "meddler.py").write_text("open('meddled', 'w').close()")
    assert validate(tmp_path, f"--case={CHATTY}", LOAD).status == 0
    assert not (tmp_path / "meddled").exists()
    run(tmp_path, *PYTEST[:3])
    assert (tmp_path / "meddled").exists()


def test_a_plain_pytest_leaves_the_reports_of_the_table_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.gpuops]\njson = 'run.json'\nshard = '1/2'")
    (tmp_path / "test_own.py").write_text("def test_a(): pass\ndef test_b(): pass")
    outcome = run(tmp_path, *PYTEST)
    assert (outcome.status, outcome.report) == (0, None)
    assert "2 passed" in outcome.stdout
