"""The GPU that PyTorch and Triton are told of, on which they must agree."""

from typing import NamedTuple

from gpuops.devices.protocol import Device
from gpuops.emulator.targets import CPU_TARGETS


class EmulatedGpu(NamedTuple):
    capability: int
    max_shared_bytes: int
    registers: int  # of a multiprocessor
    resident_threads: int
    multiprocessors: int = 16  # few, so that a persistent kernel loops on a small input
    memory_bytes: int = 16 << 30

    @classmethod
    def of(cls, device: Device) -> "EmulatedGpu":
        target = CPU_TARGETS[device.name]
        return cls(
            target.capability, target.max_shared_bytes, target.registers, target.resident_threads
        )

    @property
    def name(self) -> str:
        return f"gpuops CPU device as sm_{self.capability}, no GPU"
