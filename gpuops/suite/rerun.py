"""The one command that runs a case again."""

import shlex
from collections.abc import Sequence

import pytest

from gpuops.pytest_plugin.settings import SETTINGS

# The words that started `gpuops validate`, if that is what runs the suite.
COMMAND = pytest.StashKey[Sequence[str]]()


def rerun_command(config: pytest.Config, case_id: str | None, device: str) -> str:
    """Without a case, it runs the whole selection again."""
    settings = config.stash[SETTINGS]
    operators = [] if case_id else settings.operators
    options = [("case", case_id)] if case_id else []
    options += [("tier", settings.tier)] if settings.tier != "quick" else []
    options += [("seed", str(settings.seed)), ("device", device)]
    options += [("load", each) for each in settings.load]
    if COMMAND in config.stash:
        words = [word for name, value in options for word in (f"--{name}", value)]
        return shlex.join([*config.stash[COMMAND], *operators, *words])
    options += [("operator", each) for each in operators]
    flags = [f"--gpuops-{name}={value}" for name, value in options]
    return shlex.join(["pytest", "--pyargs", "gpuops.suite", *flags])
