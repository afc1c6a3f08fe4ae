"""All that the rest of gpuops knows about a device."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gpuops.compiler.program import Program
from gpuops.emulator.async_units.tensor_maps import TiledLayout
from gpuops.emulator.options import Extents as Extents

Bytes = NDArray[np.uint8]
Launcher = Callable[[tuple[np.generic, ...]], None]


class Buffer(Protocol):
    """Device memory. Positions count bytes from `address`."""

    @property
    def address(self) -> int: ...

    def write(self, start: int, data: Bytes) -> None: ...

    def read(self, start: int, stop: int) -> Bytes:
        """A copy, taken once the kernels launched so far have ended."""

    def confine(self, start: int, stop: int) -> None:
        """Makes a kernel's access outside these bytes a fault, on a device that can tell."""

    def label(self, name: str) -> None:
        """Gives faults a name for this memory."""

    def forget(self, start: int, stop: int) -> None:
        """Makes these bytes count as never written, on a device that can tell."""


class DeviceModule(Protocol):
    """A program that is loaded on a device."""

    @property
    def program(self) -> Program: ...

    def launcher(self, name: str, grid: Extents, block: Extents, shared: int) -> Launcher:
        """A function that launches the kernel. Each argument is passed as its own bytes."""

    def variable(self, symbol: str) -> Buffer:
        """The memory of one of its `.const` or `.global` variables."""


class Device(Protocol):
    alias: str  # its name in messages. A worker sees only its own GPU, whose `name` is cuda:0.

    @property
    def name(self) -> str:
        """`cpu`, `cpu:sm_NN` or `cuda:N`."""

    @property
    def is_cpu(self) -> bool: ...

    @property
    def capability(self) -> int:
        """Such as 90. On the CPU, that of the GPU that it stands for."""

    @property
    def description(self) -> str: ...

    @property
    def architecture(self) -> str:
        """What to compile for, such as `sm_90`."""

    @property
    def max_shared_bytes(self) -> int:
        """Of one block, static and dynamic together."""

    def allocate(self, size: int) -> Buffer:
        """Memory at an address that is a multiple of 256."""

    def load(self, program: Program) -> DeviceModule: ...

    def encode_tensor_map(self, layout: TiledLayout, address: int) -> bytes:
        """The bytes of a `CUtensorMap`, which mean something to this device alone."""

    def synchronize(self) -> None:
        """Waits for all kernels. A GPU reports a fault only here or at some later call."""


class ForeignArray(NamedTuple):
    """An array in device memory that is someone else's. Its first element is at the address."""

    device: Device
    buffer: Buffer
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
