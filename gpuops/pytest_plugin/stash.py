"""The keys of what the plugin keeps on pytest's config and items."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from gpuops.jobs.settings import Settings

if TYPE_CHECKING:
    from gpuops.devices.protocol import Device  # noqa: F401
    from gpuops.reporting.results import CaseResult  # noqa: F401

SETTINGS = pytest.StashKey[Settings]()
DEVICE = pytest.StashKey["Device"]()
RESULT = pytest.StashKey["CaseResult"]()  # of one of the suite's items
# In a job, it sends facts to the recorder, which may be in another process.
SEND = pytest.StashKey[Callable[[dict[str, Any]], None]]()
