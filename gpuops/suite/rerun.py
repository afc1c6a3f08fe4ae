"""The one command that runs a case again."""

import shlex
from collections.abc import Sequence

import pytest

from gpuops.pytest_plugin.settings import SETTINGS

# The words that started `gpuops validate`, if that is what runs the suite.
COMMAND = pytest.StashKey[Sequence[str]]()


def rerun_command(config: pytest.Config, case_id: str, device: str) -> str:
    settings = config.stash[SETTINGS]
    options = [("case", case_id), ("seed", str(settings.seed)), ("device", device)]
    options += [("load", each) for each in settings.load]
    if COMMAND in config.stash:
        words = [word for name, value in options for word in (f"--{name}", value)]
        return shlex.join([*config.stash[COMMAND], *words])
    flags = [f"--gpuops-{name}={value}" for name, value in options]
    return shlex.join(["pytest", "--pyargs", "gpuops.suite", *flags])
