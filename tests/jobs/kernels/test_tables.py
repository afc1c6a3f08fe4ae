"""A wrong table gets one line before anything runs, and leaves no green report."""

import json

import pytest

from gpuops.jobs.kernels.plan import select_entries
from gpuops.jobs.kernels.tables import read_tables
from gpuops.jobs.settings import read_project, resolve
from tests.jobs.kernels.running import FILE, LAUNCHER, write_project

PLAIN = 'file = "negate.cu"\nreference = "numpy:negative"\n'
LAUNCHED = f'{LAUNCHER}launcher = "launchers.py:negate"\n'
REFUSED = {
    FILE + 'grdi = "N"': "there is no key 'grdi' here; did you mean 'grid'?",
    FILE + "max_elements = 4": "did you mean 'max-elements'?",
    FILE + "workers = 2": "it goes in [tool.gpuops], above the kernels",
    FILE + 'strict = "yes"': "strict is true or false, not 'yes'",
    FILE + "ulp = true": "ulp is a number, not True",
    FILE + "max-elements = 1.5": "max-elements is a whole number, not 1.5",
    FILE + "max-elements = -1": "max_elements is a whole number above 0",
    FILE + "block = []": "block is a formula or a whole number, not []",
    FILE + 'grid = "cdiv(N,"': "cannot read 'cdiv(N,' in grid",
    FILE + "define = [1]": "define is some text, or a list of texts, not 1",
    FILE + "arg = { n = [] }": "arg.n is some text, a number, or true or false, not []",
    PLAIN + "domain = [0]": "domain is [LOW, HIGH], or a table",
    PLAIN + 'domain = "0..1"': "the domain is LOW,HIGH",
    FILE + 'dtype = "f33"': "f33",
    FILE + 'waive = "race"': "unknown class to waive 'race'",
    FILE + "timeout = -1": "the timeout must be a number of seconds",
    FILE + 'name = "a/b"': "a name is 1 to 100 letters, digits and any of _.-, not 'a/b'",
    FILE + 'kernel = ""': "kernel is some text, not ''",
    FILE + 'like = "negative"': "either reference or like, and not both",
    FILE + 'arrays = "torch"': "arrays means nothing for a file",
    FILE + 'file = "other.cu"': "Cannot overwrite a value",
    FILE.replace("x[N] ->", "x[N] =>"): "a signature is inputs -> outputs",
    FILE.replace("negate.cu", "gone.cu"): "there is no file 'gone.cu'; paths start from",
    FILE.replace("launchers.py", "gone.py"): "there is no file 'gone.py'",
    FILE.replace("launchers.py:", ""): "the reference is MODULE:FUNCTION",
    PLAIN + "threads = 0": "threads is from 1 to 1024, not 0",
    PLAIN + 'where = "N > 1"': "where needs a signature",
    'file = "negate.cu"\nlike = "negativ"': "did you mean 'negative'?",
    'reference = "numpy:negative"': "a kernel needs either file or launcher",
    LAUNCHED + "threads = 32": "threads means nothing for a launcher",
    LAUNCHED + 'arrays = "jax"': "arrays cannot be 'jax'",
    LAUNCHED.replace("N <=", "M <="): "M",
    f"{FILE}\n[[tool.gpuops.kernel]]\n{FILE}": "two kernels are named 'negate'",
    FILE + 'accept = "race"': "accept is a list of tables such as { kind = ",
    FILE + 'accept = [{ kind = "race" }]': "accept: it needs a reason",
    FILE + 'accept = [{ kind = "race", reason = " " }]': "accept: reason is some text, not ' '",
    FILE + 'accept = [{ kind = "raec", reason = "r" }]': "did you mean 'race'?",
    FILE + 'accept = [{ kind = "timeout", reason = "r" }]': "is no kind that can be accepted",
    FILE + 'accept = [{ kind = "race", reason = "r", lines = 1 }]': "did you mean 'line'?",
    FILE + 'accept = [{ kind = "race", reason = "r", line = 0 }]': "lines count from 1, not 0",
    FILE + 'accept = [{ kind = "race", reason = "r", unless = "N =" }]': "in unless",
    FILE + 'accept = [{kind="nan", reason="r"}, {kind="nan", reason="s"}]': "nan is there twice",
}


@pytest.fixture
def refusal(tmp_path, in_process):
    def run(*arguments):
        (tmp_path / "run.json").write_text(json.dumps({"verdict": "passed"}))
        outcome = in_process("check", *arguments)
        assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
        assert (outcome.report["verdict"], outcome.sarif) == ("blocked", {})
        return outcome.stderr

    return run


@pytest.mark.parametrize(("table", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_wrong_table(table, message, tmp_path, refusal):
    write_project(tmp_path, f'name = "first"\n{FILE}', table)
    line = refusal()
    assert message in line
    lines = (tmp_path / "pyproject.toml").read_text().split("\n")
    last = max(n for n, text in enumerate(lines, 1) if text == "[[tool.gpuops.kernel]]")
    assert f"pyproject.toml:{last}: " in line or "(at end of document)" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["negat"], "no kernel matches 'negat'; did you mean 'negate'?"),
        (["launchers.py"], "no table has the file launchers.py; to check it, give --reference"),
        (["--shards=1/2"], "there is no option '--shards'; did you mean '--shard'?"),
        (["--strict"], "--strict goes with a file and --reference, or in a kernel's table"),
        (["--timeout=soon"], "the timeout must be a number of seconds"),
        (["--replay=x.npz"], "--replay has the inputs of one kernel, so name that one"),
        (["negate.cu", "--like=negative", "--json=run.json", "-n2"], "--workers is for the"),
    ],
)
def test_a_wrong_command(arguments, message, tmp_path, refusal):
    write_project(tmp_path, FILE, f'name = "other"\n{FILE}')
    assert message in refusal(*arguments)


def test_a_project_with_no_tables_or_with_single_brackets(tmp_path, refusal):
    write_project(tmp_path)
    assert "give a file and --reference, or list kernels as [[tool.gpuops.kernel]]" in refusal()
    write_project(tmp_path, settings=f"[tool.gpuops.kernel]\n{FILE}")
    assert "in two brackets" in refusal()


def test_a_file_in_utf_16_is_refused_as_that(tmp_path, in_process):
    (tmp_path / "pyproject.toml").write_text(f"[[tool.gpuops.kernel]]\n{FILE}", encoding="utf-16")
    assert "pyproject.toml: 'utf-8' codec can't decode" in in_process("check").stderr


def test_keys_take_tomls_own_forms_and_paths_start_from_the_project(tmp_path, monkeypatch):
    table = """grid = ["cdiv(N, 32)", 1]
block = 32
define = { WIDTH = 4, FAST = true }
arg = { n = "N" }
option = ["-Iinclude", "--use_fast_math"]
kernel = "scale<float>"
"""
    write_project(tmp_path, FILE + table, LAUNCHED, settings="warnings-as-errors = true")
    file = tmp_path / "pyproject.toml"  # as Notepad saves it
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    first, second = entries = read_tables(read_project(tmp_path / "below"))
    assert (first.name, first.file, first.table) == ("scale_float", "../negate.cu", (str(file), 6))
    assert (first.grid, first.block, first.arg) == ("cdiv(N, 32), 1", "32", ["n=N"])
    assert first.compiler_options == ["-DWIDTH=4", "-DFAST=true", "-I../include", "--use_fast_math"]
    assert (second.name, second.launcher) == ("negate", "../launchers.py:negate")
    assert second.warnings_as_errors
    for pattern in ("scale*", "kernel/scale_float", "../negate.cu"):
        assert select_entries(entries, [pattern]) == [first]
    assert resolve({}, tmp_path).kernels == ()  # validate and pytest pass over the tables
