"""Sets pytest up for a job: a run that gpuops schedules, contains and judges as a whole."""

import sys
from dataclasses import replace
from importlib import metadata

import pytest

from gpuops.compiler.driver import probe_driver
from gpuops.emulator.targets import CPU_TARGETS
from gpuops.jobs import ENTRY_POINTS
from gpuops.jobs.last_failures import last_failures
from gpuops.jobs.settings import Settings
from gpuops.pytest_plugin.dry import is_dry
from gpuops.pytest_plugin.stash import SEND, SETTINGS
from gpuops.pytest_plugin.workers.executor import Executor
from gpuops.pytest_plugin.workers.recorder import Recorder

RECORDER = pytest.StashKey[Recorder]()


def adjust_options(config: pytest.Config) -> None:
    settings, option = config.stash[SETTINGS], config.option
    if settings.list:
        option.collectonly, option.verbose = True, -1
    if not hasattr(option, "numprocesses"):  # pytest-xdist is turned off
        return
    is_chosen = option.numprocesses is not None or option.tx
    is_debugged = getattr(option, "usepdb", False) or getattr(option, "trace", False)
    if not (is_chosen or is_debugged or is_dry(config)):
        wanted = settings.workers
        option.numprocesses = int(_needs_a_worker(settings)) if wanted is None else wanted
    if option.maxworkerrestart is None:  # each restart gets past one test, so they come to an end
        option.maxworkerrestart = str(sys.maxsize)


def _needs_a_worker(settings: Settings) -> bool:
    if settings.names_a_gpu or settings.timeout or settings.kernels:
        return True
    # Users' launchers can do anything, even end the process with a status of 0.
    if settings.command and (settings.load or metadata.entry_points(group=ENTRY_POINTS)):
        return True
    driver = None if settings.device in CPU_TARGETS else probe_driver()  # this creates no context
    return bool(driver and driver.devices)


def register_plugins(config: pytest.Config) -> None:
    settings, register = config.stash[SETTINGS], config.pluginmanager.register
    if settings.exitfirst:
        config.option.maxfail = 1
    if given := getattr(config, "workerinput", None):
        config.stash[SEND] = given["gpuops_channel"].send
        register(Executor(config))
        return

    if settings.last_failed:
        failures = tuple(last_failures(settings).items())
        config.stash[SETTINGS] = replace(settings, failures=failures)
    recorder = config.stash[RECORDER] = Recorder(config, is_dry(config))
    register(recorder)
    recorder.open()
    dist = config.getoption("dist", "no")
    if dist == "each":
        raise pytest.UsageError("gpuops runs each test once, so it cannot take --dist each")
    if dist != "no" and config.option.tx and not config.option.collectonly:
        from gpuops.pytest_plugin.workers.controller import Controller

        register(Controller(config, recorder))
    else:
        config.stash[SEND] = recorder.receive
        register(Executor(config))
        if settings.timeout or any(entry["timeout"] for entry in settings.kernels):
            recorder.receive({"warnings": ["without a worker, no test has a time limit"]})
