"""Tells a pytest run that runs no test."""

import pytest

_DRY_OPTIONS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


def is_dry(config: pytest.Config) -> bool:
    names = (*_DRY_OPTIONS, "help", "markers", "cacheshow")
    return any(getattr(config.option, name, False) for name in names)
