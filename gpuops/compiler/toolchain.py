"""Finds NVRTC and the CUDA headers in pip wheels, never in a system toolkit."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from gpuops.compiler.driver import driver_version
from gpuops.errors import DeviceError

# For each major version: the suffix of its wheels' names, the library, the headers.
_WHEELS = {
    13: ("", "nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/include"),
    12: ("-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cuda_runtime/include"),
}


@dataclass(frozen=True)
class Toolchain:
    major: int
    version: str
    library: Path
    headers_version: str
    headers: Path


def installed_toolchains() -> list[Toolchain]:
    found = []
    for major, (suffix, library, headers) in _WHEELS.items():
        try:
            nvrtc = metadata.distribution(f"nvidia-cuda-nvrtc{suffix}")
            runtime = metadata.distribution(f"nvidia-cuda-runtime{suffix}")
        except metadata.PackageNotFoundError:
            continue
        library_path = Path(str(nvrtc.locate_file(library)))
        headers_path = Path(str(runtime.locate_file(headers)))
        found.append(Toolchain(major, nvrtc.version, library_path, runtime.version, headers_path))
    return found


def choose_toolchain(installed: Sequence[Toolchain], driver: tuple[int, int] | None) -> Toolchain:
    """The newest whose cubins the driver loads. Failing that, any will do for the CPU."""
    if not installed:
        raise DeviceError(
            "NVRTC is not installed: pip install 'nvidia-cuda-nvrtc==13.*' "
            "'nvidia-cuda-runtime==13.*'"
        )
    loadable = [tools for tools in installed if driver and tools.major <= driver[0]]
    return max(loadable or installed, key=lambda tools: tools.major)


@cache
def toolchain() -> Toolchain:
    installed = installed_toolchains()
    if wanted := os.environ.get("GPUOPS_NVRTC"):
        installed = [tools for tools in installed if str(tools.major) == wanted]
        if not installed:
            raise DeviceError(
                f"GPUOPS_NVRTC={wanted} names no installed NVRTC: 13 comes with gpuops, "
                "and 12 with its cuda12 extra"
            )
    return choose_toolchain(installed, driver_version())
