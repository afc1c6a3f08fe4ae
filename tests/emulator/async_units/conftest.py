import pytest

from gpuops.emulator.options import sanitizing


@pytest.fixture(autouse=True)
def _sanitized():
    with sanitizing():
        yield
