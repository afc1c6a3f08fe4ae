import pytest

from gpuops.emulator.options import sanitizing
from gpuops.frontends.cupy.modules import modules


@pytest.fixture
def cp():
    """What `import cupy` gives under `gpuops run`."""
    with sanitizing():
        yield modules()["cupy"]
