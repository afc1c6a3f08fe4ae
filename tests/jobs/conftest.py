import os

import pytest

from gpuops.compiler.cache import cache_folder
from tests.jobs.running import STAND_IN_GPUS


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    """These tests share compiled code, but must not see each other's failures in the cache."""
    (tmp_path / "cache").mkdir()
    for section in ("cpu", "nvrtc"):
        (cache_folder() / section).mkdir(parents=True, exist_ok=True)
        (tmp_path / "cache" / section).symlink_to(cache_folder().absolute() / section)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUOPS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")
    for name in ("CUDA_VISIBLE_DEVICES", "PYTEST_XDIST_WORKER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Three stand-in GPUs. Returns a function for the GPU that each process has opened."""
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN_GPUS), prepend=os.pathsep)
    monkeypatch.delenv("GPUOPS_DEVICE")
    return lambda: dict(map(str.split, (tmp_path / "contexts").read_text().splitlines()))
