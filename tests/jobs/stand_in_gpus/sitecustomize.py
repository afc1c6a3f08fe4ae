"""On PYTHONPATH, this gives every process a machine with three GPUs, which run on the CPU device.

It has the driver of `tests.cuda_stand_in`, but no CuPy, which would slow each of many workers. A
fault shows late and once, and then ends all use of the GPU in that process. Each new context adds
a line to `contexts`.
"""

import functools
import os
import sys
import types

from tests.cuda_stand_in.driver import install

DRIVER = install(["GPU-aaaa", "GPU-bbbb", "GPU-cccc"])


@functools.cache
def cuda_device(index):
    from gpuops.devices.cpu import CpuBuffer, CpuDevice
    from gpuops.errors import DeviceError, KernelFault

    class Buffer(CpuBuffer):
        def read(self, start, stop):
            gpu.synchronize()
            return super().read(start, stop)

    class Gpu(CpuDevice):
        def __init__(self):
            super().__init__()
            self.name, self.description, self.state = (
                f"cuda:{index}",
                DRIVER.visible[index],
                "sound",
            )

        def allocate(self, size):
            self.synchronize()
            return Buffer(size)

        def synchronize(self):
            if self.state == "faulted":
                self.state = "lost"
                raise KernelFault(f"an illegal memory access on {self.alias}")
            if self.state == "lost":
                raise DeviceError("CUDA cannot be used again in this process")

    with open("contexts", "a") as file:  # noqa: PTH123
        print(os.environ.get("PYTEST_XDIST_WORKER", "main"), DRIVER.visible[index], file=file)
    return (gpu := Gpu())


sys.modules["gpuops.devices.cuda"] = module = types.ModuleType("gpuops.devices.cuda")
module.cuda_device = cuda_device
