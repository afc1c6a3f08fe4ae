"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy until used."""

# pytest finds the hooks and fixtures among these names.
# ruff: noqa: F401

from gpuops.pytest_plugin.device import pytest_runtest_protocol, pytest_runtest_teardown
from gpuops.pytest_plugin.fixtures import (
    _gpuops_state,
    assert_matches,
    check_kernel,
    gpuops_device,
    make_tensor,
    pytest_runtest_call,
)
from gpuops.pytest_plugin.settings import (
    pytest_addoption,
    pytest_cmdline_main,
    pytest_configure,
    pytest_configure_node,
    pytest_load_initial_conftests,
)
from gpuops.pytest_plugin.summary import pytest_terminal_summary
