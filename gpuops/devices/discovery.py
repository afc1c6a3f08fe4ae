"""Chooses a device. A GPU that is there but unusable is an error, never a reason to fall back."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gpuops.compiler.driver import Driver, probe_driver
from gpuops.compiler.toolchain import toolchain
from gpuops.devices.names import checked_device_name
from gpuops.devices.protocol import Device, ForeignArray
from gpuops.emulator.targets import A100, ADA, CPU_TARGETS
from gpuops.errors import DeviceError

_OR_CPU = "To run without a GPU, choose the device cpu."


def get_device(choice: str | Device | None = None) -> Device:
    """`auto`, `cpu`, `cpu:sm_NN`, `cuda` or `cuda:N`. None means GPUOPS_DEVICE, or else `auto`."""
    if choice is None:
        choice = os.environ.get("GPUOPS_DEVICE") or "auto"
    if not isinstance(choice, str) and hasattr(choice, "allocate"):
        return choice
    return _open(checked_device_name(choice))


def cpu_like(device: Device) -> Device:
    """The CPU device that is most like this one. Outside Ampere and Ada, that is plain `cpu`."""
    if device.is_cpu:
        return device
    if not A100.capability <= device.capability <= ADA.capability:
        return _cpu("cpu")
    return _cpu(f"cpu:{(ADA if device.capability == ADA.capability else A100).name}")


@cache
def _open(name: str) -> Device:
    return _cpu(name) if name in CPU_TARGETS else choose_device(name, probe_driver())


@cache
def _cpu(name: str) -> Device:
    from gpuops.devices.cpu import CpuDevice  # LLVM is slow to load, and a GPU never needs it

    return CpuDevice(name)


def choose_device(name: str, driver: Driver | None) -> Device:
    if driver and driver.status:
        raise DeviceError(
            f"the NVIDIA driver does not start (CUDA error {driver.status}). If nvidia-smi fails "
            f"too, reboot or reinstall the driver. {_OR_CPU}"
        )
    if driver is None or not driver.devices:
        if name == "auto":
            return _cpu("cpu")
        cause = (
            "the NVIDIA driver sees none. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            if driver
            else "there is no NVIDIA driver. Install one, or give this container a GPU"
        )
        raise DeviceError(f"the device {name} needs a GPU, but {cause}. {_OR_CPU}")
    index = int(name.partition(":")[2] or 0)
    if index >= driver.devices:
        raise DeviceError(f"there is no {name}: the last GPU is cuda:{driver.devices - 1}")
    return _open_gpu(index, driver)


def _open_gpu(index: int, driver: Driver) -> Device:
    major, minor = driver.version
    if major < 12:
        raise DeviceError(
            f"the NVIDIA driver runs CUDA {major}.{minor}; upgrade it to 525 or newer. {_OR_CPU}"
        )
    remedy = (
        f"Install the extra that suits the driver, as in `pip install '.[cuda{min(major, 13)}]'`, "
        f"after uninstalling any other CuPy. {_OR_CPU}"
    )
    if toolchain().major > major:
        raise DeviceError(
            f"the NVIDIA driver runs CUDA {major}.{minor}, and cannot load what NVRTC "
            f"{toolchain().version} compiles. {remedy}"
        )
    try:
        from gpuops.devices.cuda import cuda_device
    except ImportError as error:
        raise DeviceError(
            f"there is a GPU, but CuPy does not import ({error}). {remedy}"
        ) from error
    except OSError as error:  # it creates its cache folder on import
        raise DeviceError(
            f"CuPy does not import ({error}). Point CUPY_CACHE_DIR at a writable folder."
        ) from error
    device = cuda_device(index)
    try:
        device.synchronize()
    except DeviceError as error:
        raise DeviceError(f"there is a GPU, but CuPy cannot use it ({error}). {remedy}") from error
    return device


class EmulatedCupyArray:
    """The base of the CuPy front end's arrays, which are on the CPU device."""

    def _as_tensor(self) -> Any:
        raise NotImplementedError


def cupy_array_type() -> Any:
    """None until CuPy is imported, as it is by whoever holds such an array."""
    cupy = sys.modules.get("cupy")
    return cupy and cupy.ndarray


def is_cupy_array(value: object) -> bool:
    return isinstance(value, (EmulatedCupyArray, cupy_array_type() or ()))


def cupy_allocator(gpu: Any, shape: tuple[int, ...], dtype: object) -> Callable[[], Any]:
    """A function that makes such an array on that device, with no particular contents."""
    return partial(gpu.call, cupy_array_type(), shape, dtype)


def view_of_cupy_array(array: object) -> ForeignArray:
    from gpuops.devices.cuda import view_of

    return view_of(array)
