import gc
from importlib.util import find_spec

import pytest

from gpuops.frontends.session import EmulationSession

collect_ignore_glob = [] if find_spec("torch") and find_spec("triton") else ["*"]


@pytest.fixture
def session():
    import torch

    session = EmulationSession()
    with session.active():
        torch.manual_seed(0)
        yield session


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings report as leaked all that tests/conftest.py froze
