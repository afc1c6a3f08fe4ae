"""The names that `import cupy` gives on the CPU device."""

import sys
from contextlib import nullcontext
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, OutOfMemory
from gpuops.frontends.cupy import creation, memory, runtime
from gpuops.frontends.cupy.arrays import ndarray
from gpuops.frontends.cupy.elementwise import ElementwiseKernel
from gpuops.frontends.cupy.functions import Ufunc, counterparts
from gpuops.frontends.cupy.random import random_names
from gpuops.frontends.cupy.raw import RawKernel, RawModule
from gpuops.frontends.cupy.reduction import ReductionKernel
from gpuops.frontends.cupy.refusals import Refused, lacking
from gpuops.frontends.cupy.testing import testing_names

KERNEL_CLASSES = (RawKernel, RawModule, ElementwiseKernel, ReductionKernel)
_VERSION = "14.2.0"  # whose behaviour this follows
_CREATION = """array asarray ascontiguousarray asnumpy empty empty_like from_dlpack full full_like
ones ones_like zeros zeros_like"""
_REFUSED = {
    "cupy": "fromDlpack poly1d polynomial vectorize",
    "cupy.cuda": "ExternalStream Function Graph Module UnownedMemory cub nccl nvrtc texture thrust",
    "cupyx": "GeneralizedUFunc distributed jit lapack linalg optimizing scipy signal",
}


@cache
def modules() -> dict[str, ModuleType]:
    found = {name: _module(name, names) for name, names in _names().items()}
    for name, module in found.items():
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(found[parent], own, module)
    return found


def _module(name: str, names: dict[str, Any]) -> ModuleType:
    def missing(attribute: str) -> NoReturn:
        raise lacking(name, attribute)

    module = ModuleType(name, "CuPy on gpuops's CPU device.")
    refused = {own: Refused(f"{name}.{own}") for own in _REFUSED.get(name, "").split()}
    spec = ModuleSpec(name, None, is_package=True)
    vars(module).update(names | refused, __getattr__=missing, __path__=[], __spec__=spec)
    return module


def _names() -> dict[str, dict[str, Any]]:
    pool = memory.MemoryPool()
    of_devices = {"Device": runtime.CupyDevice, "get_device_id": lambda: 0}
    of_streams = {
        "Event": runtime.CupyEvent,
        "Stream": runtime.CupyStream,
        "get_current_stream": runtime.get_current_stream,
        "get_elapsed_time": runtime.get_elapsed_time,
    }
    of_memory = {
        **dict.fromkeys(("alloc", "malloc_managed", "malloc_async"), memory.alloc),
        **dict.fromkeys(("MemoryPool", "MemoryAsyncPool", "PinnedMemoryPool"), memory.MemoryPool),
        **dict.fromkeys(("set_allocator", "set_pinned_memory_allocator"), _nothing),
        "MemoryPointer": memory.MemoryPointer,
        "alloc_pinned_memory": bytearray,
        "OutOfMemoryError": OutOfMemory,
        "using_allocator": nullcontext,
    }
    return {
        "cupy": {
            **counterparts(np),
            **{name: getattr(creation, name) for name in _CREATION.split()},
            **{kind.__name__: kind for kind in (*KERNEL_CLASSES, ndarray)},
            **dict.fromkeys(
                ("get_default_memory_pool", "get_default_pinned_memory_pool"), lambda: pool
            ),
            "__version__": _VERSION,
            "asanyarray": creation.asarray,
            "clear_memo": _nothing,
            "fuse": _fuse,
            "get_array_module": _get_array_module,
            "is_available": lambda: True,
            "memoize": lambda for_each_device=False: cache,
            "show_config": lambda: print(runtime.device_properties()["name"].decode()),
            "ufunc": Ufunc,
        },
        "cupy.cuda": {**of_devices, **of_streams, **of_memory, "is_available": lambda: True},
        "cupy.cuda.compiler": {"CompileException": CompileError},
        "cupy.cuda.device": {
            **of_devices,
            "get_compute_capability": lambda: runtime.CupyDevice().compute_capability,
        },
        "cupy.cuda.driver": {"CUDADriverError": runtime.CUDADriverError},
        "cupy.cuda.memory": of_memory,
        "cupy.cuda.nvtx": dict.fromkeys(("Mark", "RangePush", "RangePop"), _nothing),
        "cupy.cuda.profiler": dict.fromkeys(("start", "stop"), _nothing),
        "cupy.cuda.runtime": {
            **dict.fromkeys(("driverGetVersion", "runtimeGetVersion"), _cuda_version),
            **dict.fromkeys(("deviceSynchronize", "streamSynchronize"), _nothing),
            "CUDARuntimeError": runtime.CUDARuntimeError,
            "getDevice": lambda: 0,
            "getDeviceCount": lambda: 1,
            "getDeviceProperties": runtime.device_properties,
            "is_hip": False,
            "memGetInfo": runtime.memory_info,
            "setDevice": runtime.set_device,
        },
        "cupy.cuda.stream": of_streams,
        "cupy.exceptions": counterparts(np.exceptions),
        "cupy.fft": counterparts(np.fft),
        "cupy.lib": {},
        "cupy.lib.stride_tricks": counterparts(
            np.lib.stride_tricks, ("as_strided", "sliding_window_view")
        ),
        "cupy.linalg": counterparts(np.linalg),
        "cupy.random": random_names(),
        "cupy.testing": testing_names(),
        "cupy.typing": {"ArrayLike": ArrayLike, "DTypeLike": DTypeLike, "NDArray": ndarray},
        "cupyx": {
            **{f"{name}_pinned": getattr(np, name) for name in ("empty", "zeros")},
            "rsqrt": lambda x: 1 / Ufunc(np.sqrt)(x),
            "scatter_add": Ufunc(np.add).at,
            "scatter_max": Ufunc(np.maximum).at,
            "scatter_min": Ufunc(np.minimum).at,
        },
        "cupyx.profiler": {"benchmark": runtime.benchmark},
    }


def _nothing(*arguments: object, **keywords: object) -> None:
    pass


def _cuda_version() -> int:
    major, minor = map(int, toolchain().version.split(".")[:2])
    return 1000 * major + 10 * minor


def _fuse(function: Any = None, *, kernel_name: str | None = None) -> Any:
    """It only changes how fast array functions run."""
    return function or (lambda function: function)


def _get_array_module(*values: object) -> ModuleType:
    return sys.modules["cupy"] if any(isinstance(value, ndarray) for value in values) else np
