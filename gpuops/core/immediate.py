"""A scalar that travels in a kernel's arguments, and so needs no memory on the device."""

from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.numerics.dtypes import Array


class Immediate(Tensor):
    """Of rank 0. Its bits take its pointer's place, so only a kernel that is told so can use it."""

    def __init__(self, value: Array, device: Device) -> None:
        self._bits: int | None = None  # a tensor gets its shape while it is resizable
        super().__init__((), value.dtype, device=device)
        self._bits = as_word(value)

    @property
    def is_resizable(self) -> bool:
        return self._bits is None

    @property
    def address(self) -> int:
        return self._bits or 0


def as_word(value: Array) -> int:
    return int.from_bytes(value.tobytes(), "little")
