"""The names in CuPy that reach the driver, and what the stand-in puts in their place."""

import contextlib
from types import SimpleNamespace

from tests.cuda_stand_in import NAME, context, emulation, kernels, memory

_PROPERTIES = {
    "name": NAME.encode(),
    "major": 9,
    "minor": 0,
    "sharedMemPerBlockOptin": emulation.MAX_SHARED_BYTES,
    "multiProcessorCount": emulation.H100.multiprocessors,
    "l2CacheSize": 1 << 16,
}


class Device(contextlib.nullcontext):
    """There is one, so it is always current."""

    def use(self):
        return self


def patch_cupy(cupy):
    cuda, runtime = cupy.cuda, cupy.cuda.runtime
    cuda.set_allocator(memory.allocate)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=context.CONTEXT.wait)
    cupy.ndarray.set, cupy.ndarray.get = memory.set_array, memory.get_array
    cupy.asarray = memory.asarray
    cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor = kernels.Function.occupancy
    cupy.RawModule, cupy.RawKernel = kernels.RawModule, kernels.RawKernel
    cuda.Device, cuda.Stream = Device, context.Stream
    cuda.get_current_stream = context.current_stream
    cuda.get_elapsed_time = context.elapsed_milliseconds
    runtime.getDevice = lambda: 0
    runtime.setDevice = lambda index: None
    runtime.getDeviceProperties = lambda index: _PROPERTIES
    runtime.deviceSynchronize = context.CONTEXT.wait
    kernels.remember_programs()
