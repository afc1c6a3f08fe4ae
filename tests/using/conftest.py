import sys

import pytest

from gpuops.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs one in this process, which saves starting another. Gives its status and its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["gpuops", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
