import pytest


@pytest.fixture
def command(python):
    return lambda *arguments, **variables: python("-m", "gpuops", *arguments, **variables)


@pytest.fixture
def in_process(monkeypatch, capsys, tmp_path):
    """The command's entry point, without the cost of an interpreter: status, output, errors."""
    from gpuops.cli import main

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", ["gpuops", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run
