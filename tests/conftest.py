import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from gpuops.catalog import REGISTRY
from tests.processes import run_command

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # the default has the collector walk 28,000 items again and again


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _importable_in_subprocesses():
    """A bare checkout is not installed, and subprocesses start in other folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        yield


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forgets what the test registers."""
    from gpuops import ops

    monkeypatch.setattr(REGISTRY, "_operators", dict(REGISTRY._operators))
    before = set(vars(ops))
    yield
    for name in set(vars(ops)) - before:
        delattr(ops, name)


@pytest.fixture
def python(tmp_path):
    """Runs a fresh interpreter in the test's folder. Keywords are environment variables."""

    def run(*arguments, **variables):
        return run_command([sys.executable, *arguments], tmp_path, os.environ | variables)

    return run
