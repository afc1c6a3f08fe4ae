"""`arrays=`: a launcher gets PyTorch's or CuPy's arrays, on the guarded tensors' own memory."""

from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

from gpuops.compiler.cccl import cupy_headers
from gpuops.core.host_arrays import is_torch_tensor
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import is_cupy_array
from gpuops.errors import DeviceError, UsageError, brief, suggestion
from gpuops.frontends.patching import FRONT_ENDS, front_ends
from gpuops.frontends.session import environment
from gpuops.harness.guarded import poison
from gpuops.harness.run import GuardedRun, Output
from gpuops.numerics.dtypes import Array, DType, bits, is_float8

LIBRARIES = ("torch", "cupy")
# With no `arrays`, the launcher has gpuops's tensors, and a kernel of CuPy's can take those.
_FRONT_ENDS = {
    None: {"cupy": "gpuops.frontends.cupy.redirecting"},
    "cupy": {"cupy": FRONT_ENDS["cupy"]},
    "torch": FRONT_ENDS,
}


def read_library(arrays: object, dtypes: list[DType], layouts: Container[str]) -> str | None:
    if arrays is None:
        return None
    if not isinstance(arrays, str) or arrays not in LIBRARIES:
        raise UsageError(f"arrays cannot be {brief(arrays)}; {suggestion(arrays, LIBRARIES)}")
    if arrays == "torch" and "reversed" in layouts:
        raise UsageError("PyTorch has no negative strides, so it cannot take the layout reversed")
    if arrays == "cupy" and any(map(is_float8, dtypes)):
        raise UsageError("CuPy has no arrays of float8")
    return arrays


def import_torch() -> None:
    try:
        import_module("torch")
    except ImportError as error:
        raise DeviceError(f"this check needs PyTorch, which does not import: {error}") from None


def as_reference(function: Callable[..., Any], arrays: str | None = None) -> Callable[..., Any]:
    """It takes NumPy's arrays. One of PyTorch's own functions gets tensors unasked."""
    inner = function.func if isinstance(function, partial) else function
    home = getattr(inner, "__module__", None) or getattr(inner, "__objclass__", type).__module__
    if arrays != "torch" and home.partition(".")[0] != "torch":
        return function
    import_torch()
    from gpuops.frontends.torch.references import TorchReference

    return function if isinstance(function, TorchReference) else TorchReference(function)


@contextmanager
def handing_out(arrays: str | None, run: GuardedRun, is_sampled: bool) -> Iterator[None]:
    """Around one launch, so that neither the reference nor a GPU meets a patched library."""
    with ExitStack() as stack:
        if run.device.is_cpu:
            replaces = bool(arrays) and not _has_cupy()
            stack.enter_context(front_ends(run.device, _FRONT_ENDS[arrays], replaces))
        if arrays:
            stack.enter_context(environment(GPUOPS_DEVICE=run.device.name))
        if arrays == "torch":
            from gpuops.frontends.torch.launchers import as_torch, torch_on

            run.hand_out = as_torch
            stack.enter_context(torch_on(run.device, is_sampled))
        elif arrays == "cupy" and run.device.is_cpu:
            from gpuops.frontends.cupy.arrays import ndarray

            run.hand_out = ndarray._of_tensor
        yield


@cache
def _has_cupy() -> bool:
    return cupy_headers() is not None


def read_returned(result: Any) -> Output | None:
    """With what it held when it was allocated. None if it is no device's array."""
    if is_torch_tensor(result):
        from gpuops.frontends.torch.launchers import read_back

        return read_back(result)
    if is_cupy_array(result):
        result = Tensor.from_cupy(result)
    return as_output(result.get()) if isinstance(result, Tensor) else None


def as_output(values: Array) -> Output:
    start = poison(values.shape, values.dtype)  # as `gpuops.empty` leaves it
    return Output(values, start, bits(start))
