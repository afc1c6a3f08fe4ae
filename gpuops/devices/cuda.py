"""The CUDA device, on CuPy. All work goes to CuPy's current stream.

CuPy only moves bytes and launches cubins here. None of its own kernels run, and its compiler is
never used, because it flushes subnormals whatever the options say.
"""

import ctypes
import hashlib
import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import cupy
import numpy as np

from gpuops.compiler.driver import encode_tiled
from gpuops.compiler.entries import syncs_grid
from gpuops.compiler.program import Program
from gpuops.devices.protocol import Bytes, Extents, ForeignArray, Launcher
from gpuops.emulator.async_units.tensor_maps import TiledLayout
from gpuops.emulator.options import current_options
from gpuops.emulator.targets import too_large_to_cooperate
from gpuops.errors import DeviceError, GpuopsError, KernelFault, OutOfMemory
from gpuops.files import scratch_folder, write_atomically

Result = TypeVar("Result")

_CUDA_ERRORS = (
    cupy.cuda.runtime.CUDARuntimeError,
    cupy.cuda.driver.CUDADriverError,
    cupy.cuda.memory.OutOfMemoryError,
)
# Each ends CUDA for the whole process, as cuda.h says.
_FATAL_STATUSES = (
    *(700, 716, 717),  # an illegal or misaligned address, or one in the wrong space
    *(710, 719),  # a failed assert, a trap
    *(714, 715, 718),  # a bad stack, instruction or program counter
    *(702, 721),  # the watchdog's time limit, leaked tensor memory
    *(226, 810, 911),  # a contained error, termination by MPS, an external device's error
)
_KINDS = {700: "out-of-bounds", 702: "endless", 710: "assertion", 716: "misaligned"}
_OUT_OF_MEMORY, _OUT_OF_REGISTERS = 2, 701
_MAP_TYPES = "u8 u16 u32 s32 u64 s64 f16 f32 f64 bf16 f32_ftz tf32 tf32_ftz"  # the driver's order

_loaded_kernels: dict[tuple[int, Path, str], Any] = {}


class CudaDevice:
    _fatal_error: ClassVar[str | None] = None

    def __init__(self, index: int) -> None:
        self.index, self.name = index, f"cuda:{index}"
        self.alias = self.name
        self.is_cpu = False

    def __repr__(self) -> str:
        return f"<gpuops device {self.name}>"

    def call(self, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        """Calls CuPy with this device current, and turns CUDA's errors into ours."""
        if CudaDevice._fatal_error:
            raise DeviceError(
                f"CUDA cannot be used again in this process after {CudaDevice._fatal_error}"
            )
        try:
            if cupy.cuda.runtime.getDevice() == self.index:  # switching adds to every launch
                return function(*arguments, **keywords)
            with cupy.cuda.Device(self.index):
                return function(*arguments, **keywords)
        except _CUDA_ERRORS as error:
            raise self.translate(error) from error

    def translate(self, error: Exception) -> GpuopsError:
        status = getattr(error, "status", 0)
        if status in _FATAL_STATUSES:
            CudaDevice._fatal_error = str(error)
            # Freeing anything now fails too, and would bury the report in tracebacks at exit.
            for keeper in (_loaded_kernels, cupy.get_default_memory_pool()):
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(keeper))
            fault = KernelFault(
                f"{error} on {self.alias}; the CPU device can name the source line",
                kind=_KINDS.get(status, "fault"),
                cause=status,
            )
            if log := current_options().log:
                log.note(fault)
            return fault
        if status == _OUT_OF_REGISTERS:
            return KernelFault(
                f"invalid launch on {self.alias}: {error}", kind="launch", cause=status
            )
        is_full = status == _OUT_OF_MEMORY or isinstance(error, MemoryError)
        return (OutOfMemory if is_full else DeviceError)(f"{self.alias}: {error}")

    @cached_property
    def _properties(self) -> dict[str, Any]:
        return dict(self.call(cupy.cuda.runtime.getDeviceProperties, self.index))

    @property
    def capability(self) -> int:
        return int(10 * self._properties["major"] + self._properties["minor"])

    @property
    def architecture(self) -> str:
        return f"sm_{self.capability}"

    @property
    def description(self) -> str:
        return f"{self._properties['name'].decode()}, {self.architecture}"

    @property
    def max_shared_bytes(self) -> int:
        return int(self._properties["sharedMemPerBlockOptin"])

    @property
    def multiprocessors(self) -> int:
        return int(self._properties["multiProcessorCount"])

    def allocate(self, size: int) -> "CudaBuffer":
        return CudaBuffer(self, self.call(cupy.cuda.alloc, size))

    def borrow(self, address: int, size: int, owner: object) -> "CudaBuffer":
        """Memory that another library has allocated on this GPU."""
        memory = cupy.cuda.UnownedMemory(address, size, owner, self.index)
        return CudaBuffer(self, cupy.cuda.MemoryPointer(memory, 0))

    def load(self, program: Program) -> "CudaModule":
        return CudaModule(self, program)

    def encode_tensor_map(self, layout: TiledLayout, address: int) -> bytes:
        def encode() -> bytes:
            cupy.cuda.runtime.setDevice(self.index)  # which gives a new thread its context
            return encode_tiled(_MAP_TYPES.split().index(layout.type.name), address, *layout[1:])

        return self.call(encode)

    def synchronize(self) -> None:
        """Waits for every stream: a launcher may have used one that is no longer current."""
        self.call(cupy.cuda.runtime.deviceSynchronize)


@cache
def cuda_device(index: int) -> CudaDevice:
    return CudaDevice(index)


class CudaBuffer:
    def __init__(self, device: CudaDevice, pointer: Any) -> None:
        self._device, self._pointer = device, pointer
        self.address: int = pointer.ptr

    def view(
        self, start: int, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
    ) -> Any:
        """A `cupy.ndarray` that shares this memory, and keeps it alive."""
        return cupy.ndarray(shape, dtype, memptr=self._pointer + start, strides=strides)

    def _bytes(self, start: int, size: int) -> Any:
        # Plain bytes take a plain copy. Typed ones may take a kernel, or a memset that loses -0.0.
        return self.view(start, (size,), np.dtype(np.uint8), (1,))

    def write(self, start: int, data: Bytes) -> None:
        self._device.call(self._bytes(start, data.size).set, data)
        # The caller may change or free `data` next.
        self._device.call(lambda: cupy.cuda.get_current_stream().synchronize())

    def read(self, start: int, stop: int) -> Bytes:
        self._device.synchronize()
        return np.asarray(self._device.call(self._bytes(start, stop - start).get))

    def confine(self, start: int, stop: int) -> None:
        """A GPU cannot tell. Guard bands catch its stray writes."""

    def label(self, name: str) -> None:
        """A GPU's faults name no memory."""

    def forget(self, start: int, stop: int) -> None:
        """A GPU cannot tell. Poison shows in the results."""


class CudaModule:
    def __init__(self, device: CudaDevice, program: Program) -> None:
        # A cubin, since a driver refuses PTX from an NVRTC newer than itself.
        self._device, self.program, self.path = device, program, _save(program.cubin)
        self._cooperates = cache(partial(syncs_grid, program.ptx))

    def launcher(self, name: str, grid: Extents, block: Extents, shared: int) -> Launcher:
        device, index, current = self._device, self._device.index, cupy.cuda.runtime.getDevice
        kernel = device.call(self._kernel, self.program.entry(name), shared)
        if self._cooperates(self.program.entry(name)):
            device.call(self._require_residency, kernel, grid, block, shared)

        def launch(arguments: tuple[np.generic, ...]) -> None:
            # The usual case is spelled out, as `call` would cost a good part of a launch.
            try:
                if not CudaDevice._fatal_error and current() == index:
                    kernel(grid, block, arguments, shared_mem=shared)
                    return
            except _CUDA_ERRORS as error:
                raise device.translate(error) from error
            device.call(kernel, grid, block, arguments, shared_mem=shared)

        return launch

    def variable(self, symbol: str) -> CudaBuffer:
        pointer = self._device.call(lambda: cupy.RawModule(path=str(self.path)).get_global(symbol))
        return CudaBuffer(self._device, pointer)

    def _require_residency(self, kernel: Any, grid: Extents, block: Extents, shared: int) -> None:
        """CuPy would shrink the grid to fit, with only a warning."""
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        most = self._device.multiprocessors * occupancy(kernel.kernel.ptr, math.prod(block), shared)
        if math.prod(grid) > most:
            raise too_large_to_cooperate(math.prod(grid), most, "GPU")

    def _kernel(self, name: str, shared: int) -> Any:
        key = self._device.index, self.path, name
        if key not in _loaded_kernels:
            cooperates = self._cooperates(name)
            module = cupy.RawModule(path=str(self.path), enable_cooperative_groups=cooperates)
            _loaded_kernels[key] = module.get_function(name)
        kernel = _loaded_kernels[key]
        if shared and shared > kernel.max_dynamic_shared_size_bytes:
            total, limit = shared + kernel.shared_size_bytes, self._device.max_shared_bytes
            if total > limit:
                raise KernelFault(
                    f"invalid launch: {total:,} bytes of shared memory, and the limit is {limit:,}",
                    kind="launch",
                    cause="shared memory",
                )
            kernel.max_dynamic_shared_size_bytes = shared  # more than 48 KB must be asked for
        return kernel


def _save(cubin: bytes) -> Path:
    """CuPy loads a cubin only from a file, and remembers modules by their path."""
    path = scratch_folder() / f"{hashlib.sha256(cubin).hexdigest()}.cubin"
    write_atomically(path, cubin)
    return path


def view_of(array: Any) -> ForeignArray:
    device = cuda_device(array.data.device_id)
    return ForeignArray(
        device, CudaBuffer(device, array.data), array.shape, array.dtype, array.strides
    )
