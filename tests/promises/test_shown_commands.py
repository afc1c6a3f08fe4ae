"""Commands that the docs show print what the docs show."""

import re
import shlex

import pytest

from tests.conftest import ROOT
from tests.promises.running import GPUOPS, run

PAGE = (ROOT / "docs" / "using-operators.md").read_text()


def test_the_examples_of_infer(tmp_path):
    examples = re.findall(r"^\$ gpuops (infer .*)\n((?:[^$`].*\n)+)", PAGE, re.MULTILINE)
    assert examples
    for command, shown in examples:
        outcome = run(tmp_path, *GPUOPS, *shlex.split(command))
        assert outcome.stdout + outcome.stderr == shown
        assert outcome.status == (2 if shown.startswith("error:") else 0)


def test_the_example_of_a_cases_id_names_a_case(tmp_path):
    page = (ROOT / "docs" / "validation.md").read_text()
    case = re.search(r"as in\s+`(\w+/float32/\S+)`", page)[1]
    outcome = run(tmp_path, *GPUOPS, "validate", "--list", f"--case={case}")
    assert (outcome.status, outcome.stdout) == (0, f"{case}\n")


def block(page, language):
    """The first in that language, with a command's continued lines joined."""
    found = re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return found[1].replace("\\\n", "")


def write_the_examples(folder):
    (folder / "gemm.cu").write_text(block("README.md", "cuda"))
    (folder / "axpy.cu").write_text(block("docs/checking.md", "cuda"))
    (folder / "mine.py").write_text(block("docs/checking.md", "python"))


@pytest.mark.parametrize(("page", "status"), [("README.md", 1), ("docs/checking.md", 0)])
def test_the_examples_of_check(page, status, tmp_path):
    write_the_examples(tmp_path)
    command, _versions, shown = block(page, "console").split("\n", 2)
    outcome = run(tmp_path, *GPUOPS, *shlex.split(command.removeprefix("$ gpuops")))
    assert (outcome.status, outcome.stdout.partition("\n")[2]) == (status, shown)


def test_the_example_of_bench_with_a_signature(tmp_path):
    write_the_examples(tmp_path)
    page = (ROOT / "docs" / "performance.md").read_text().replace("\\\n", "")
    command = re.search(r"^gpuops (bench .*--signature.*)", page, re.MULTILINE)[1]
    outcome = run(tmp_path, *GPUOPS, *shlex.split(command))
    assert outcome.status == 0
    assert "axpy/float32/N=65536" in outcome.stdout
