"""Brings the settings into pytest, and makes a job of a run that asks for one."""

import os
from argparse import Namespace
from collections.abc import Generator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from gpuops.errors import UsageError
from gpuops.jobs import PACKAGE
from gpuops.jobs.settings import FILE_KEYS, OPTIONS, Settings, SettingSource, named_reports, resolve
from gpuops.pytest_plugin.dry import is_dry
from gpuops.pytest_plugin.stash import SETTINGS

_ACTIONS = {"value": "store", "list": "append", "sum": "append"}
_EMULATION = "gpuops-emulation"  # the name of its plugin


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuops")
    group.addoption(
        "--gpuops-emulate",
        action="store_true",
        help="run Triton, PyTorch and CuPy code on the CPU device, sanitized",
    )
    for key, (kind, help, _) in OPTIONS.items():
        flag = f"--gpuops-{key}"
        if kind == "switch":
            group.addoption(flag, action="store_true", default=None, help=help)
        else:
            group.addoption(flag, action=_ACTIONS[kind], metavar=key.upper(), help=help)
    for key in FILE_KEYS:
        types: Any = {"value": "string", "switch": "bool"}
        several = "linelist" if key in ("skip", "xfail", "waive") else "args"
        parser.addini(_name(key), OPTIONS[key].help, types.get(OPTIONS[key].kind, several), None)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import CuPy, or ask PyTorch for a GPU."""
    _emulate_if_asked(early_config, early_config.known_args_namespace)


def _emulate_if_asked(config: pytest.Config, flags: Namespace) -> None:
    if not flags.gpuops_emulate or config.pluginmanager.has_plugin(_EMULATION):
        return
    from gpuops.pytest_plugin.emulating import Emulation

    keys = ("device", "waive")
    try:
        ini = {key: config.getini(_name(key)) or None for key in keys}
        given = {key: getattr(flags, _name(key)) for key in keys}
        settings = resolve(given, config.rootpath, SettingSource(ini, config.inipath), False)
        config.pluginmanager.register(Emulation(config, settings), _EMULATION)
    except (UsageError, TypeError) as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """A wrapper, so that the number of workers is chosen before pytest-xdist reads it."""
    settings = _settings_of(config)
    if settings.is_job and not hasattr(config, "workerinput"):
        from gpuops.pytest_plugin.job import adjust_options

        adjust_options(config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    _emulate_if_asked(config, config.option)  # where a conftest.py loads this plugin
    settings = _settings_of(config)
    if settings.device:  # so that `ops.add` on NumPy arrays goes where the fixtures go
        patch = pytest.MonkeyPatch()
        patch.setenv("GPUOPS_DEVICE", settings.device)
        config.add_cleanup(patch.undo)
    if settings.is_job:
        from gpuops.pytest_plugin.job import register_plugins

        register_plugins(config)
    is_for_another = settings.command or hasattr(config, "workerinput")  # that writes the file
    if settings.coverage and not (is_for_another or is_dry(config)):
        from gpuops.pytest_plugin.line_coverage import LcovWriter

        config.pluginmanager.register(LcovWriter(config, settings))


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_configure_node(node: Any) -> None:
    """Workers take the controller's settings, with the seed that it may have drawn."""
    node.workerinput["gpuops_settings"] = asdict(node.config.stash[SETTINGS])


def _name(key: str) -> str:
    return f"gpuops_{key.replace('-', '_')}"


def _settings_of(config: pytest.Config) -> Settings:
    if SETTINGS not in config.stash:
        given = getattr(config, "workerinput", {}).get("gpuops_settings")
        config.stash[SETTINGS] = Settings(**given) if given else _read(config)
    return config.stash[SETTINGS]


def _read(config: pytest.Config) -> Settings:
    flags = {key: config.getoption(_name(key)) for key in OPTIONS}
    has_suite, ini = any(map(_is_the_suite, config.args)), None
    try:
        keys = {key: config.getini(_name(key)) for key in FILE_KEYS}
        given = {key: value for key, value in keys.items() if value != ""}
        ini = SettingSource(given, config.inipath)
        settings = resolve(flags, config.rootpath, ini, has_suite)
    except (UsageError, TypeError, ValueError) as error:  # pytest's own are for ini keys' types
        from gpuops.reporting.files import void_reports

        if not config.option.collectonly:
            void_reports(error, named_reports(flags, config.rootpath, ini, has_suite))
        raise pytest.UsageError(str(error)) from None
    return replace(settings, is_job=settings.is_job or has_suite)


def _is_the_suite(argument: str) -> bool:
    target = argument.partition("::")[0]
    if target == "gpuops" or target.startswith("gpuops.suite"):
        return True
    path, suite = Path(os.path.realpath(target)), (PACKAGE / "suite").resolve()
    if path in suite.parents:  # pytest does not look for tests in a virtual environment
        return not {"site-packages", "dist-packages"} & set(suite.relative_to(path).parts)
    return path.is_relative_to(suite)
