import os

import pytest

from gpuops.compiler.driver import probe_driver
from tests.cuda_stand_in import ON_PATH


@pytest.fixture(autouse=True)
def _in_every_subprocess(monkeypatch):
    if (driver := probe_driver()) and driver.devices:
        pytest.skip("CuPy's own kernels would take the stand-in's addresses to a real GPU")
    monkeypatch.setenv("PYTHONPATH", str(ON_PATH), prepend=os.pathsep)
    for name in ("GPUOPS_DEVICE", "CUDA_VISIBLE_DEVICES", "PYTEST_XDIST_WORKER"):
        monkeypatch.delenv(name, raising=False)
