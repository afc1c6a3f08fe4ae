import pytest


@pytest.fixture
def run(python, tmp_path):
    """`gpuops run FLAGS program.py ARGUMENTS`."""

    def run(text, *flags, arguments=(), **variables):
        (tmp_path / "program.py").write_text(text)
        return python("-m", "gpuops", "run", *flags, "program.py", *arguments, **variables)

    return run
