import re
import shlex
import textwrap
import tomllib
from pathlib import Path

from gpuops.jobs.kernels import tables
from gpuops.jobs.settings import read_project
from tests.conftest import ROOT
from tests.jobs.kernels.actions import ACTION
from tests.jobs.running import OPERATORS, VALIDATE, run

GUIDE = (ROOT / "docs" / "ci.md").read_text()


def blocks(language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", GUIDE, re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, found))


def test_the_guides_settings_and_sharded_job_work_as_written():
    """With an operator of that name that needs no compiling, and in this process."""
    _, _, table, *others = blocks("toml")
    Path("pyproject.toml").write_text("\n".join([table, "workers = 0", *others]))
    source = f"{Path(OPERATORS).read_text()}\ngpuops.register(declare('softshrink'))"
    Path("mine.py").write_text(source)
    (sharded,) = (each for each in blocks("sh") if "--shard" in each)
    for line in sharded.splitlines():
        assert run(*VALIDATE[:-1], *shlex.split(line)[1:]).status == 0
    assert "softshrink" in Path("reports/gpuops.html").read_text()
    assert "gpuops.operators" in tomllib.loads(others[-1])["project"]["entry-points"]


def test_the_guide_shows_the_example_as_it_is():
    assert blocks("toml")[0] == (ROOT / "examples/pyproject.toml").read_text()
    assert blocks("yaml") == [(ROOT / "examples/.github/workflows/kernels.yml").read_text()]


def test_the_guide_has_each_key_of_a_table_and_each_input_of_the_action():
    def documented(heading):
        table = GUIDE.partition(heading)[2].partition("\n|---")[2].partition("\n\n")[0]
        cells = (row.split("|")[1] for row in table.splitlines()[1:])
        return {name for cell in cells for name in re.findall(r"`(.*?)`", cell)}

    assert documented("## Kernel tables") == set(tables._READERS)
    assert documented("## The GitHub Action") == set(ACTION["inputs"])


def test_the_guides_acceptances_are_well_formed(tmp_path):
    Path("pyproject.toml").write_text(blocks("toml")[1])
    Path("kernels").mkdir()
    Path("kernels/scale.cu").touch()
    (entry,) = tables.read_tables(read_project(tmp_path))
    assert [(own.kind, own.unless) for own in entry.accept] == [
        ("race", ""),
        ("out-of-bounds", "N % 4 == 0"),
    ]
