import pytest

from gpuops.emulator.options import sanitizing


@pytest.fixture(autouse=True)
def _sanitized():
    """These kernels are correct, so anything that the sanitizer finds is a false alarm."""
    with sanitizing():
        yield
