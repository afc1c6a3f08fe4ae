"""The first line of a command's output, and its exit status."""

import sys
from enum import IntEnum
from typing import TYPE_CHECKING

from gpuops import __version__
from gpuops.errors import CompileError, NoSuchKernel

if TYPE_CHECKING:  # `--help` imports this module, and must stay quick
    from gpuops.devices.protocol import Device


class Status(IntEnum):
    PASSED = 0
    WRONG = 1
    USAGE = 2
    ENVIRONMENT = 3


def report_uncompiled(error: CompileError) -> Status:
    """Source that does not compile is a wrong kernel. A name that it lacks is bad usage."""
    if isinstance(error, NoSuchKernel):
        raise error
    print(f"error: {error}", file=sys.stderr)
    return Status.WRONG


def describe_run(device: "Device") -> str:
    from gpuops.compiler.toolchain import toolchain

    nvrtc = toolchain().version
    return f"gpuops {__version__} on {device.name} ({device.description}), NVRTC {nvrtc}"
