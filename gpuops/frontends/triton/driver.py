"""A driver for Triton, which compiles as for a GPU and runs the PTX on the CPU device."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import ty_to_cpp
from triton.runtime import driver

from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.emulator.targets import H100
from gpuops.errors import DeviceError
from gpuops.frontends.emulated_gpu import EmulatedGpu
from gpuops.frontends.session import environment, report_gap
from gpuops.frontends.triton.autotune import checking_autotune
from gpuops.frontends.triton.launcher import TritonLauncher

# Attributes in a cubin's .nv.info: a header, the kernel's symbol, and the value.
_REGISTERS = re.compile(rb"\x04\x2f\x08\x00.{4}(.)\0\0\0", re.DOTALL)
_FRAME_BYTES = re.compile(rb"\x04\x11\x08\x00.{4}(.{3})\0", re.DOTALL)


@contextmanager
def installed(device: Device) -> Iterator[None]:
    if knobs.runtime.interpret:
        report_gap(
            "TRITON_INTERPRET is set, so Triton launches nothing for gpuops to check; unset it"
        )
    emulated, hooks = _driver_for(device.name), knobs.runtime.kernel_load_start_hook
    with ExitStack() as stack:
        stack.callback(driver.set_active, driver._active)  # `active` would look for a GPU
        driver.set_active(emulated)
        hooks.add(emulated.note_files)
        stack.callback(hooks.remove, emulated.note_files)
        if "TRITON_DEFAULT_FP_FUSION" not in os.environ:  # its default, without 3.9's warning
            stack.enter_context(environment(TRITON_DEFAULT_FP_FUSION="1"))
        stack.enter_context(checking_autotune())
        yield


class _DeviceIndex(int):
    """Zero to a program. Triton keys its caches on it, where it must not meet another target's."""

    def __hash__(self) -> int:
        return id(self)


class EmulatedDriver(DriverBase):  # type: ignore[misc]
    """It is its own `utils`."""

    def __init__(self, device: Device) -> None:
        self.utils, self._device, self._gpu = self, device, EmulatedGpu.of(device)
        self._index = _DeviceIndex()
        self._launchers: dict[str, TritonLauncher] = {}  # by the compiled kernel's hash

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> Any:
        return ty_to_cpp(ty)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._gpu.capability, 32)

    def get_current_device(self) -> int:
        return self._index

    def set_current_device(self, device: object) -> None:
        """There is only one."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._gpu.capability, 10)

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self._gpu.max_shared_bytes,
            "max_num_regs": self._gpu.registers,
            "multiprocessor_count": self._gpu.multiprocessors,
            "warpSize": 32,
            # Performance models divide by these. They describe nothing.
            **dict.fromkeys(["sm_clock_rate", "mem_clock_rate", "mem_bus_width"], 1),
        }

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return _time_once

    def get_empty_cache_for_benchmark(self) -> None:
        """There is no L2 to flush."""

    def clear_cache(self, cache: object) -> None:
        pass

    def launcher_cls(self, source: Any, metadata: Any) -> TritonLauncher:
        if metadata.hash not in self._launchers:
            self._launchers[metadata.hash] = TritonLauncher(self._device, source, metadata)
        return self._launchers[metadata.hash]

    def note_files(
        self, module: object, function: object, name: str, files: dict[str, str], hash: str
    ) -> None:
        """`load_binary` gets only the cubin."""
        if (launcher := self._launchers.get(hash)) and not launcher.is_loaded:
            paths = {Path(path).suffix: Path(path) for path in files.values()}
            if ".ptx" not in paths:
                raise DeviceError(f"Triton kept no PTX of {name!r}; unset TRITON_STORE_BINARY_ONLY")
            launcher.load(paths)

    def load_binary(self, name: str, cubin: bytes, shared: int, device: object) -> Sequence[Any]:
        """No module, which Triton would hand to whichever driver is active when it is freed."""
        return None, 0, *_resources(cubin)


@cache
def _driver_for(device: str) -> EmulatedDriver:
    return EmulatedDriver(get_device(device))


@cache
def _resources(cubin: bytes) -> tuple[int, int, int]:
    """A thread's registers and spilled words, and the most threads in a block."""
    registers = max(map(ord, _REGISTERS.findall(cubin)), default=32)
    frames = [int.from_bytes(size, "little") for size in _FRAME_BYTES.findall(cubin)]
    return registers, max(frames, default=0) // 4, min(H100.max_threads(registers), 1024)


def _time_once(call: Callable[[], object], *, quantiles: Sequence[float] = (), **_: object) -> Any:
    start = time.perf_counter()
    call()
    milliseconds = 1000 * (time.perf_counter() - start)
    return [milliseconds] * len(quantiles) if quantiles else milliseconds
