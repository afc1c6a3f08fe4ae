"""Tensors too large for a copy on the host, and so for guard bands."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.engines.elementwise import bind_zeros
from gpuops.harness.layouts import place
from gpuops.numerics.dtypes import Array, bits

_SLAB_ELEMENTS = 1 << 20  # which stay in the host's cache


class Enlarged(NamedTuple):
    """How a few values fill a large shape: over and over, or else only its `windows`.

    Those are slices of the first axis. They hold the values in turn, and the rest is zeros.
    """

    shape: Shape
    windows: Sequence[slice] | None = None


class LargeTensor(Tensor):
    """Its layout must be a dense one. Of one with windows, only those are read back."""

    may_change: bool | None = True  # which nothing here could tell

    def __init__(
        self, start: Array, large: Enlarged, name: str, layout: str, device: Device, is_poison: bool
    ) -> None:
        super().__init__(large.shape, start.dtype, device=device)
        self.name, self.start, self.poison = name, start, bits(start) if is_poison else None
        self._windows, self._is_transposed = large.windows, layout == "transposed"
        strides, shift = place(layout, self.shape, self.itemsize)
        memory = device.allocate(shift * self.itemsize + self.nbytes)
        self._place(memory, shift * self.itemsize, tuple(step * self.itemsize for step in strides))
        memory.label(name)
        # The CPU device maps zeros lazily, and writing them would take their memory.
        if self._windows is not None and not device.is_cpu and self.size:
            bind_zeros(self)()
        self.restore()

    def restore(self) -> None:
        if self._windows is not None:
            parts = by_window(self.start, self._windows)
            for window, values in zip(self._windows, parts, strict=True):
                self._window(window).set(values)
            return
        values, shape, position = self.start, self.shape, self._offset
        if self._is_transposed:
            values, shape = values.T, shape[::-1]
        for slab in _slabs(np.atleast_1d(values), shape or (1,)) if self.size else ():
            self._memory.write(position, np.ascontiguousarray(slab).reshape(-1).view(np.uint8))
            position += slab.nbytes

    def read_back(self) -> Array:
        if self._windows is None:
            return self.get()
        return np.concatenate([self.start[:0], *(self._window(w).get() for w in self._windows)])

    def _window(self, rows: slice) -> Tensor:
        view = Tensor((rows.stop - rows.start, *self.shape[1:]), self.dtype, device=self.device)
        view._place(self._memory, self._offset + rows.start * self.strides[0], self.strides)
        return view


def by_window(values: Array, windows: Sequence[slice]) -> list[Array]:
    return np.split(values, np.cumsum([rows.stop - rows.start for rows in windows], dtype=int))[:-1]


def repeated(values: Array, shape: Shape) -> Array:
    if values.shape == shape:
        return values
    times = [-(-wanted // given) for wanted, given in zip(shape, values.shape, strict=True)]
    return np.tile(values, times)[tuple(map(slice, shape))]


def _slabs(values: Array, shape: Shape) -> Iterator[Array]:
    """`repeated(values, shape)` in parts."""
    done, most = 0, max(_SLAB_ELEMENTS // math.prod(shape[1:]), 1)
    while done < shape[0]:
        rows = values[done % len(values) :][: min(most, shape[0] - done)]
        yield repeated(rows, (len(rows), *shape[1:]))
        done += len(rows)
