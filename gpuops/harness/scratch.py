"""Scratch space for launchers."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from gpuops.core.tensor import Tensor
from gpuops.emulator.options import OutOfBudget, current_options
from gpuops.engines.elementwise import bind_zeros
from gpuops.harness.run import current_run
from gpuops.numerics.arguments import require_numbers
from gpuops.numerics.dtypes import as_array

_MAX_GUARDED = 1 << 22  # elements; guards need a copy on the host
MAX_SAMPLED = 1 << 26  # elements; a sampled launch must leave most of its memory untouched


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
    return for_launcher(tensor)


def full(shape: Iterable[int] | int, fill_value: float, dtype: object) -> Any:
    """Like `empty`, but filled with that number."""
    require_numbers(fill_value=fill_value)
    tensor = _allocate(shape, dtype)
    if current_options().sample and tensor.size > MAX_SAMPLED:
        raise OutOfBudget(f"gpuops.full would write {tensor.size:,} elements")
    tensor.set(fill_value)
    return for_launcher(tensor)


def asarray(values: ArrayLike, dtype: object = None) -> Any:
    """A copy of host values, of the same kind as `empty` gives."""
    host = as_array(values)
    tensor = _allocate(host.shape, host.dtype if dtype is None else dtype)
    tensor.set(host)
    return for_launcher(tensor)


def for_launcher(tensor: Tensor) -> Any:
    if (run := current_run.get()) and run.hand_out:
        return run.hand_out(tensor)
    return tensor if tensor.device.is_cpu else tensor.to_cupy()


def _allocate(shape: Iterable[int] | int, dtype: object) -> Tensor:
    """Within a guarded run it is on that run's device, and has guard bands."""
    run = current_run.get()
    tensor = Tensor(shape, dtype, device=run.device if run else None)
    if run is None or tensor.size > _MAX_GUARDED:
        return tensor.allocate()
    return run.add_scratch(tensor.shape, tensor.dtype)
