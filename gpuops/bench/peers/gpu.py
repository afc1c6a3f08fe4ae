"""A real GPU as the benchmark sees it. All work goes to the default stream, as PyTorch's does."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cupy
import numpy as np

from gpuops.bench.peers.arrays import array_function
from gpuops.bench.problems import Launching
from gpuops.compiler.driver import driver_version
from gpuops.core.kernel import BoundKernel, Kernel
from gpuops.core.tensor import Tensor
from gpuops.devices.cuda import CudaDevice, CudaModule
from gpuops.validation.case import Case

HOLD = Path(__file__).with_name("hold.cu")


class CudaGpu:
    def __init__(self, device: CudaDevice) -> None:
        os.environ["CUPY_TF32"] = "0"  # CuPy reads it at its first product
        cupy.cuda.Device(device.index).use()
        self.synchronize, self._torch = device.synchronize, _pytorch()
        self.l2_bytes = int(cupy.cuda.runtime.getDeviceProperties(device.index)["l2CacheSize"])
        self.versions = {"cupy": cupy.__version__}
        self.versions["driver"] = ".".join(map(str, driver_version() or ()))
        if self._torch:
            self.versions["torch"] = self._torch.VERSION
        self._hold = Kernel.from_file(HOLD, "hold")
        self._megahertz = Tensor((), "float32", device=device).allocate()
        self._scratch = cupy.cuda.alloc(self.l2_bytes)

    def hold(self, microseconds: int) -> None:
        self._hold((1,), (1,), (np.uint64(microseconds), self._megahertz))

    def megahertz(self) -> float:
        return float(self._megahertz.get().round())

    def flush_l2(self) -> None:
        self._scratch.memset_async(0, self.l2_bytes)

    def mark(self) -> Any:
        return cupy.cuda.get_current_stream().record()

    def elapsed(self, start: Any, stop: Any) -> float:
        return 1e3 * float(cupy.cuda.get_elapsed_time(start, stop))

    def copier(self, size: int) -> Launching:
        source, target = cupy.cuda.alloc(size), cupy.cuda.alloc(size)
        return partial(target.copy_from_device_async, source, size)

    def peers(self, case: Case, inputs: Sequence[Tensor]) -> Mapping[str, Launching]:
        arrays, found = list(map(self.as_array, inputs)), dict[str, Launching]()
        if function := array_function(cupy, case):
            found["cupy"] = partial(function, *arrays)
        if self._torch and (function := self._torch.torch_function(case)):
            try:
                found["torch"] = partial(function, *self._torch.as_tensors(arrays))
            except Exception as error:  # DLPack may not carry the dtype
                found["torch"] = partial(_raise, error)
        return found

    def bare(self, launch: BoundKernel) -> Launching:
        assert isinstance(launch.module, CudaModule)
        symbol = launch.module.program.entry(launch.name)
        kernel = cupy.RawModule(path=str(launch.module.path)).get_function(symbol)
        args = (
            self.as_array(arg) if isinstance(arg, Tensor) and at not in launch.maps else scalar
            for at, (arg, scalar) in enumerate(zip(launch.arguments, launch.scalars(), strict=True))
        )
        return partial(kernel, launch.grid, launch.block, tuple(args))

    def as_array(self, tensor: Tensor) -> Any:
        return tensor.to_cupy()

    def release(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        if self._torch:
            self._torch.release()


def _pytorch() -> ModuleType | None:
    try:
        from gpuops.bench.peers import pytorch
    except (ImportError, OSError):
        return None
    return pytorch


def _raise(error: Exception) -> None:
    raise error
