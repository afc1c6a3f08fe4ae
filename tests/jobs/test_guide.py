import re
import shlex
import textwrap
import tomllib
from pathlib import Path

from tests.conftest import ROOT
from tests.jobs.running import OPERATORS, VALIDATE, run

GUIDE = (ROOT / "docs" / "ci.md").read_text()


def blocks(language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", GUIDE, re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, found))


def test_the_guides_settings_and_sharded_job_work_as_written():
    """With an operator of that name that needs no compiling, and in this process."""
    table, *others = blocks("toml")
    Path("pyproject.toml").write_text("\n".join([table, "workers = 0", *others]))
    source = f"{Path(OPERATORS).read_text()}\ngpuops.register(declare('softshrink'))"
    Path("mine.py").write_text(source)
    (sharded,) = (each for each in blocks("sh") if "--shard" in each)
    for line in sharded.splitlines():
        assert run(*VALIDATE[:-1], *shlex.split(line)[1:]).status == 0
    assert "softshrink" in Path("reports/gpuops.html").read_text()
    assert "gpuops.operators" in tomllib.loads(others[-1])["project"]["entry-points"]
