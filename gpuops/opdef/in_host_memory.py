"""NumPy arrays as the CPU device's tensors, with no copy.

They serve only a formula, which cannot change an input, and writes all of its output.
"""

import numpy as np

from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.emulator.native.buffers import ArrayBuffer
from gpuops.numerics.dtypes import Array


def as_input(array: Array, device: Device) -> Tensor:
    return _over(np.asarray(array, order="C"), device, is_writable=False)


def new_output(spec: TensorSpec, device: Device) -> tuple[Array, Tensor]:
    array = np.empty(spec.shape or (), spec.dtype)
    return array, _over(array, device, is_writable=True)


def _over(array: Array, device: Device, is_writable: bool) -> Tensor:
    tensor = Tensor(array.shape, array.dtype, device=device)
    tensor._place(ArrayBuffer(array.reshape(-1).view(np.uint8), is_writable), 0, tensor.strides)
    return tensor
