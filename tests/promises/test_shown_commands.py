"""Commands that the docs show print what the docs show."""

import re
import shlex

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
