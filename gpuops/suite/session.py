"""Runs the suite through pytest, sealed off from the user's own pytest set-up."""

from pathlib import Path

import pytest

from gpuops.errors import DeviceError
from gpuops.jobs.settings import Settings
from gpuops.pytest_plugin.job import RECORDER
from gpuops.pytest_plugin.stash import SETTINGS
from gpuops.pytest_plugin.workers.recorder import ProgressListener, Recorder

_FOLDER = Path(__file__).parent
_UNUSED_PLUGINS = ("terminal", "cacheprovider", "faulthandler", "logging", "unraisableexception")


class _Relay:
    """A pytest plugin that hands the settings in, and the record out."""

    def __init__(self, settings: Settings, listener: ProgressListener) -> None:
        self._settings, self._listener = settings, listener
        self.recorder: Recorder | None = None

    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        early_config.stash[SETTINGS] = self._settings

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self.recorder = config.stash[RECORDER]
        self.recorder.listener = self._listener


def run_suite(settings: Settings, listener: ProgressListener) -> Recorder:
    relay = _Relay(settings, listener)
    arguments = [
        str(_FOLDER / "test_operators.py"),
        *("-c", str(_FOLDER / "pytest.ini"), f"--rootdir={_FOLDER}", f"--confcutdir={_FOLDER}"),
        *("--disable-plugin-autoload", "-p", "gpuops.pytest_plugin", "-p", "xdist.plugin"),
        *(word for plugin in _UNUSED_PLUGINS for word in ("-p", f"no:{plugin}")),
        *("--assert=plain", "--capture=no"),
        "-Wignore",  # pytest-xdist would import a user's class of warnings in the controller
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.delenv("PYTEST_PLUGINS", raising=False)
        status = pytest.main(arguments, plugins=[relay])
    if relay.recorder is None:
        raise DeviceError(f"pytest did not start; its status is {int(status)}")
    return relay.recorder
