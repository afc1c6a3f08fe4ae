"""What every command says first and last: what it ran on, and its exit status."""

from enum import IntEnum
from typing import Any

from gpuops import __version__


class Status(IntEnum):
    PASSED = 0
    WRONG = 1
    USAGE = 2
    ENVIRONMENT = 3


def describe_run(device: Any) -> str:
    from gpuops.compiler.toolchain import toolchain  # `--help` needs none of it

    return (
        f"gpuops {__version__} on {device.name} ({device.description}), NVRTC {toolchain().version}"
    )
