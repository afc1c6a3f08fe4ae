"""The versions of everything that has a say in a result."""

import contextlib
import platform
import re
import sys
from pathlib import Path

import numpy as np

from gpuops import __version__
from gpuops.compiler.driver import driver_version
from gpuops.compiler.toolchain import toolchain
from gpuops.devices.protocol import Device


def versions_for(device: Device) -> dict[str, str]:
    versions = {"gpuops": __version__, "python": platform.python_version(), "numpy": np.__version__}
    versions["nvrtc"] = toolchain().version
    if device.is_cpu:
        return versions
    if cupy := sys.modules.get("cupy"):
        versions["cupy"] = cupy.__version__
    if cuda := driver_version():
        release, api = _driver_release(), f"CUDA {cuda[0]}.{cuda[1]}"
        versions["driver"] = f"{release} for {api}" if release else api
    return versions


def _driver_release() -> str:
    """Such as 580.65.06, or empty where the kernel module does not say."""
    with contextlib.suppress(OSError):
        first_line = Path("/proc/driver/nvidia/version").read_text().partition("\n")[0]
        if found := re.search(r" (\d{3,}\.[\d.]+) ", first_line):
            return found[1]
    return ""
