"""The plugin's options. A flag overrides an ini key, which overrides the environment."""

import random
from dataclasses import dataclass
from typing import Any

import pytest

from gpuops.errors import UsageError

DEFAULT_SEED = 0
_SINGLE = {
    "device": "auto, cpu, cuda or cuda:N (default: GPUOPS_DEVICE, or else auto)",
    "seed": f"a whole number, or 'random' (default: {DEFAULT_SEED})",
    "tier": "the suite's cases: quick (default) or full",
}
_REPEATED = {
    "operator": "validate only the operators that match this name or glob",
    "case": "run only the suite's case with this id",
    "load": "import this module or file first, for the operators that it registers",
}


@dataclass(frozen=True)
class Settings:
    device: str | None
    seed: int
    tier: str
    operators: list[str]
    cases: list[str]
    load: list[str]


SETTINGS = pytest.StashKey[Settings]()


def parse_seed(text: str) -> int:
    if text == "random":
        return random.SystemRandom().getrandbits(32)
    if not (text.isdecimal() and len(text) <= 20):
        raise UsageError(
            f"the seed must be 'random' or a whole number of 1 to 20 digits, not {text!r}"
        )
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuops")
    for name, help in _SINGLE.items():
        group.addoption(f"--gpuops-{name}", metavar=name.upper(), help=help)
        parser.addini(f"gpuops_{name}", help)
    for name, help in _REPEATED.items():
        group.addoption(f"--gpuops-{name}", action="append", metavar=name.upper(), help=help)
        parser.addini(f"gpuops_{name}", help, type="args")


def pytest_configure(config: pytest.Config) -> None:
    def option(name: str) -> Any:
        return config.getoption(f"gpuops_{name}") or config.getini(f"gpuops_{name}")

    # Workers take the controller's seed, which it may have drawn.
    seed = getattr(config, "workerinput", {}).get("gpuops_seed") or option("seed")
    try:
        settings = Settings(
            device=option("device") or None,
            seed=parse_seed(seed) if seed else DEFAULT_SEED,
            tier=option("tier") or "quick",
            operators=option("operator"),
            cases=option("case"),
            load=option("load"),
        )
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[SETTINGS] = settings
    if settings.device:  # so that `ops.add` on NumPy arrays goes where the fixtures go
        patch = pytest.MonkeyPatch()
        patch.setenv("GPUOPS_DEVICE", settings.device)
        config.add_cleanup(patch.undo)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["gpuops_seed"] = str(node.config.stash[SETTINGS].seed)
