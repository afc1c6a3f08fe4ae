"""Scratch space for launchers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gpuops.ambient import Ambient
from gpuops.core.engine import bind_zeros
from gpuops.core.spec import as_shape
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import as_dtype
from gpuops.validation.guarded import GuardedTensor, poison

_MAX_GUARDED = 1 << 22  # elements; guards need a copy on the host

_lender = Ambient[tuple[Device, dict[GuardedTensor, str]] | None]("lender", None)


def empty(shape: Iterable[int] | int, dtype: object) -> Any:
    """Unwritten memory, of the kind that a launcher gets: a CuPy array on a GPU, else a Tensor."""
    return for_launcher(_allocate(shape, dtype))


def zeros(shape: Iterable[int] | int, dtype: object) -> Any:
    """Like `empty`, but filled with zeros."""
    tensor = _allocate(shape, dtype)
    if tensor.size > _MAX_GUARDED:
        bind_zeros(tensor)()
    else:
        tensor.set(0)
        tensor.note_written()
    return for_launcher(tensor)


def for_launcher(tensor: Tensor) -> Any:
    return tensor if tensor.device.name == "cpu" else tensor.to_cupy()


@contextmanager
def lending(device: Device) -> Iterator[dict[GuardedTensor, str]]:
    """Inside, scratch space is on that device and has guards. Gives it all, with names."""
    lent: dict[GuardedTensor, str] = {}
    with _lender.set((device, lent)):
        yield lent


def _allocate(shape: Iterable[int] | int, dtype: object) -> Tensor:
    device, lent = _lender.get() or (get_device(), None)
    tensor = Tensor(as_shape(shape), as_dtype(dtype), device=device)
    if lent is None or tensor.size > _MAX_GUARDED:
        return tensor.allocate()
    name = f"scratch{len(lent)}"
    guarded = GuardedTensor(
        poison(tensor.shape, tensor.dtype),
        layout="contiguous",
        device=device,
        rng=generator(0, name),
        is_poison=True,
        name=name,
    )
    lent[guarded] = name
    return guarded
