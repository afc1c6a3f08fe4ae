import json
import sys

import pytest

from gpuops.cli import main
from tests.jobs.kernels.running import Outcome


@pytest.fixture
def in_process(monkeypatch, capsys, tmp_path):
    """For commands that start no job."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["gpuops", *arguments])
        monkeypatch.setattr(sys, "path", list(sys.path))
        with pytest.raises(SystemExit) as ended:
            main()
        files = (tmp_path / name for name in ("run.json", "run.sarif"))
        reports = (json.loads(file.read_text()) if file.exists() else {} for file in files)
        return Outcome(ended.value.code, *capsys.readouterr(), *reports)

    return run
