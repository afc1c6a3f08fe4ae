"""`cupy.cuda`'s device, streams and events. There is one device, and a launch ends at once."""

import os
import threading
import time
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from gpuops.core.geometry import MAX_EXTENTS
from gpuops.devices.cpu import CpuDevice
from gpuops.devices.discovery import cpu_like, get_device
from gpuops.frontends.cupy.refusals import refuse
from gpuops.frontends.session import emulating_device
from gpuops.harness.run import current_run

_MULTIPROCESSORS = 4  # few, since grids are sized by it and every block is emulated
_INVALID_DEVICE = 101


class _StatusError(RuntimeError):
    def __init__(self, status: int, text: str = "") -> None:
        super().__init__(text or f"CUDA error {status}")
        self.status = status


class CUDARuntimeError(_StatusError):
    pass


class CUDADriverError(_StatusError):
    pass


def current_device() -> CpuDevice:
    if run := current_run.get():
        device = cpu_like(run.device)
    else:
        device = get_device(emulating_device(os.environ.get("GPUOPS_DEVICE"), is_chosen=False))
    assert isinstance(device, CpuDevice)
    return device


def set_device(index: int) -> None:
    if index:
        text = f"cudaErrorInvalidDevice: the CPU device is device 0, and there is no device {index}"
        raise CUDARuntimeError(_INVALID_DEVICE, text)


def memory_info() -> tuple[int, int]:
    """The host's: free, and total."""
    page = os.sysconf("SC_PAGE_SIZE")
    return page * os.sysconf("SC_AVPHYS_PAGES"), page * os.sysconf("SC_PHYS_PAGES")


def device_properties(index: int = 0) -> dict[str, Any]:
    set_device(index)
    device = current_device()
    return {
        "name": f"gpuops CPU device ({device.description})".encode(),
        "major": device.capability // 10,
        "minor": device.capability % 10,
        "totalGlobalMem": memory_info()[1],
        "totalConstMem": 1 << 16,
        "multiProcessorCount": _MULTIPROCESSORS,
        "warpSize": 32,
        "maxThreadsPerBlock": 1024,
        "maxThreadsPerMultiProcessor": device.target.resident_threads,
        "maxThreadsDim": MAX_EXTENTS["block"],
        "maxGridSize": MAX_EXTENTS["grid"],
        "regsPerBlock": device.target.registers,
        "sharedMemPerBlock": device.target.max_static_shared_bytes,
        "sharedMemPerBlockOptin": device.max_shared_bytes,
        "sharedMemPerMultiprocessor": device.max_shared_bytes + 1024,  # CUDA keeps 1 KB a block
        "cooperativeLaunch": 1,
    }


class CupyDevice:
    def __init__(self, device: "int | CupyDevice | None" = None) -> None:
        self.id = int(device or 0)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CupyDevice) and other.id == self.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}, which is the CPU device>"

    def use(self) -> Self:
        set_device(self.id)
        return self

    __enter__ = use

    def __exit__(self, *details: object) -> None:
        pass

    def synchronize(self) -> None:
        self.use()

    @property
    def compute_capability(self) -> str:
        return "{major}{minor}".format_map(device_properties(self.id))

    @property
    def mem_info(self) -> tuple[int, int]:
        return memory_info()

    @property
    def attributes(self) -> dict[str, int]:
        known = device_properties(self.id)
        axes = {"MaxBlockDim": known["maxThreadsDim"], "MaxGridDim": known["maxGridSize"]}
        return {
            **{name + axis: axes[name][i] for name in axes for i, axis in enumerate("XYZ")},
            "ComputeCapabilityMajor": known["major"],
            "ComputeCapabilityMinor": known["minor"],
            "CooperativeLaunch": known["cooperativeLaunch"],
            "MaxRegistersPerBlock": known["regsPerBlock"],
            "MaxSharedMemoryPerBlock": known["sharedMemPerBlock"],
            "MaxSharedMemoryPerBlockOptin": known["sharedMemPerBlockOptin"],
            "MaxSharedMemoryPerMultiprocessor": known["sharedMemPerMultiprocessor"],
            "MaxThreadsPerBlock": known["maxThreadsPerBlock"],
            "MaxThreadsPerMultiProcessor": known["maxThreadsPerMultiProcessor"],
            "MultiProcessorCount": known["multiProcessorCount"],
            "TotalConstantMemory": known["totalConstMem"],
            "WarpSize": known["warpSize"],
        }


class CupyEvent:
    done = True

    def __init__(
        self, block: bool = False, disable_timing: bool = False, interprocess: bool = False
    ) -> None:
        self.seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        pass


def get_elapsed_time(start_event: CupyEvent, end_event: CupyEvent) -> float:
    """Milliseconds of emulating, which say nothing of a GPU."""
    if start_event.seconds is None or end_event.seconds is None:
        raise CUDARuntimeError(400, "cudaErrorInvalidResourceHandle: an event was never recorded")
    return 1e3 * (end_event.seconds - start_event.seconds)


class CupyStream:
    null: ClassVar["CupyStream"]
    ptds: ClassVar["CupyStream"]
    done, ptr, device_id = True, 0, 0

    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int = 0
    ) -> None:
        self.is_non_blocking, self.priority = non_blocking, priority

    def __enter__(self) -> Self:
        _current.streams.append(self)
        return self

    def __exit__(self, *details: object) -> None:
        _current.streams.pop()

    def use(self) -> Self:
        _current.streams[-1] = self
        return self

    def synchronize(self) -> None:
        pass

    def wait_event(self, event: CupyEvent) -> None:
        pass

    def record(self, event: CupyEvent | None = None) -> CupyEvent:
        event = event or CupyEvent()
        event.record(self)
        return event

    def launch_host_func(self, callback: Any, arg: object) -> None:
        callback(arg)

    def is_capturing(self) -> bool:
        return False

    def begin_capture(self, mode: object = None) -> NoReturn:
        refuse("cupy.cuda.Stream.begin_capture")


CupyStream.null, CupyStream.ptds = CupyStream(null=True), CupyStream(ptds=True)


class _CurrentStreams(threading.local):
    def __init__(self) -> None:
        self.streams = [CupyStream.null]


_current = _CurrentStreams()


def get_current_stream(device_id: int = -1) -> CupyStream:
    return _current.streams[-1]


def benchmark(func: Any, args: Any = (), kwargs: Any = None, *more: Any, **options: Any) -> Any:
    """It calls the function once, and has no times."""
    func(*args, **(kwargs or {}))
    name = options.get("name") or getattr(func, "__name__", "function")
    return _NotTimed(name=name, cpu_times=np.full(1, np.nan), gpu_times=np.full((1, 1), np.nan))


class _NotTimed(SimpleNamespace):
    def to_str(self, show_gpu: bool = False) -> str:
        return f"{self.name}: run once on the CPU device, and not timed"

    __repr__ = to_str
