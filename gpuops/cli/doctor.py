"""`gpuops doctor`. It imports late, so that it can report a broken installation."""

import os
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata

from gpuops import __version__
from gpuops.cli.status import Status
from gpuops.compiler.cache import cache_folder
from gpuops.compiler.driver import probe_driver
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import DeviceError, GpuopsError, UsageError, ValidationError

_PACKAGES = ("numpy", "scipy", "ml_dtypes", "llvmlite", "pytest")
_CUPY_PACKAGES = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


def doctor(device_name: str | None) -> Status:
    python = f"Python {platform.python_version()}, {platform.platform()}"
    checks: dict[str, Callable[[], str]] = {
        "gpuops": lambda: f"{__version__}, {python}",
        "packages": _packages,
        "driver": _driver,
        "CuPy": _cupy,
        "NVRTC": lambda: f"{toolchain().version}, at {toolchain().library}",
        "cache": _cache,
        "device": lambda: _device(device_name),
        "kernel": lambda: _kernel(device_name),
    }
    status = Status.PASSED
    for name, check in checks.items():
        try:
            finding = "not run" if name == "kernel" and status else check()
        except UsageError:
            raise
        except (GpuopsError, ImportError, OSError) as error:
            status = Status.WRONG if isinstance(error, ValidationError) else Status.ENVIRONMENT
            finding = f"PROBLEM: {error}"
            if not isinstance(error, GpuopsError):
                finding += ". Reinstall gpuops in a new environment."
        print(f"{name:9} {finding}", flush=True)
    print("\nMend the problems above, and run this again." if status else "\nAll is well.")
    return status


def _installed(names: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            found[name] = f"{name} {metadata.version(name)}"
    return found


def _packages() -> str:
    found = _installed(_PACKAGES)
    if missing := [name for name in _PACKAGES if name not in found]:
        raise DeviceError(f"some are missing: pip install {' '.join(missing)}")
    return ", ".join(found.values())


def _driver() -> str:
    driver = probe_driver()
    if driver is None:
        return "no NVIDIA driver"
    return f"for CUDA {driver.version[0]}.{driver.version[1]}, with {driver.devices} GPU(s)"


def _cupy() -> str:
    found = _installed(_CUPY_PACKAGES)
    if len(found) > 1:
        raise DeviceError(
            f"these overwrite one another: pip uninstall {' '.join(found)}, then install one"
        )
    return "".join(found.values()) or "not installed; a GPU needs the cuda13 or cuda12 extra"


def _cache() -> str:
    folder = cache_folder()
    nearest = folder and next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest and nearest.is_dir() and os.access(nearest, os.W_OK):
        return str(folder)
    return f"{folder} is not writable, so every run compiles afresh; set GPUOPS_CACHE_DIR"


def _device(name: str | None) -> str:
    from gpuops.devices.discovery import get_device

    device = get_device(name)
    return f"{device.name} ({device.description})"


def _kernel(device_name: str | None) -> str:
    """Special values include subnormals, so this finds a device that flushes them."""
    from gpuops.devices.discovery import get_device
    from gpuops.emulator.options import sanitizer_warnings
    from gpuops.jobs.selection import select_cases
    from gpuops.validation.runner import run_case

    cases = select_cases(["divide"], "quick", [])
    case = next(case for case in cases if case.dtype == "float32" and case.data.label == "special")
    device = get_device(device_name)
    run_case(case, device, seed=0)
    notes = sanitizer_warnings(device.name) or ["sanitized"] * device.is_cpu
    return ", ".join([f"{case.id} passed", *notes])
