"""Lets PyTorch code that says `cuda` run in host memory, with a CPU or a CUDA build."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils import checkpoint

from gpuops.devices.protocol import Device
from gpuops.frontends.emulated_gpu import EmulatedGpu
from gpuops.frontends.session import environment
from gpuops.frontends.torch import runtime
from gpuops.frontends.torch.operators import OperatorRoutes
from gpuops.frontends.torch.placement import (
    CudaInHostMemory,
    is_gpu,
    mark_as_host,
    mark_storage_as_host,
)

_CUDA_VERSION = "12.8"  # for a CPU build to give


@contextmanager
def installed(device: Device) -> Iterator[None]:
    with ExitStack() as stack:
        routes = OperatorRoutes(stack)
        mode: CudaInHostMemory = CudaInHostMemory(lambda operator: routes.add(operator, mode))
        for owner, replacements in _replacements(EmulatedGpu.of(device), mode):
            stack.enter_context(_replaced(owner, replacements))
        # It records a saved tensor's device within one call, and compares it outside any.
        checks = checkpoint._allowed_determinism_checks_to_fns
        stack.enter_context(patch.dict(checks, default=partial(_truthfully, checks["default"])))
        stack.enter_context(environment(TORCHDYNAMO_DISABLE="1"))  # torch.compile runs eagerly
        _push_mode(mode)
        stack.callback(_remove, mode)
        yield


@contextmanager
def _replaced(owner: object, replacements: dict[str, Any]) -> Iterator[None]:
    originals = {name: getattr(owner, name) for name in replacements if hasattr(owner, name)}
    try:
        for name in originals:
            setattr(owner, name, replacements[name])
        yield
    finally:
        for name, original in originals.items():
            setattr(owner, name, original)


def _replacements(gpu: EmulatedGpu, mode: CudaInHostMemory) -> list[tuple[object, dict[str, Any]]]:
    start, restore = threading.Thread.start, torch.serialization.default_restore_location

    def within_mode(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with mode:
            return function(*args, **kwargs)

    def start_within_mode(thread: threading.Thread) -> None:
        vars(thread)["run"] = partial(within_mode, thread.run)
        start(thread)

    def restore_location(storage: Any, location: str) -> Any:
        if location == "cpu":
            mark_storage_as_host(storage)
        return storage if is_gpu(location) else restore(storage, location)

    backward = partial(within_mode, torch.autograd._engine_run_backward)
    return [
        (torch.cuda, runtime.cuda_answers(gpu)),
        (torch.cuda.nvtx, runtime.nvtx_answers()),
        (torch.accelerator, runtime.accelerator_answers()),
        (torch.version, {"cuda": torch.version.cuda or _CUDA_VERSION}),
        (torch.serialization, {"default_restore_location": restore_location}),
        (torch.autograd, {"_engine_run_backward": backward}),
        (threading.Thread, {"start": start_within_mode}),  # a mode holds for one thread
        (
            torch,
            {
                "Generator": runtime.HostGenerator,
                "from_numpy": partial(_on_host, torch.from_numpy),
                "frombuffer": partial(_on_host, torch.frombuffer),
                "set_autocast_enabled": partial(_for_the_cpu_too, torch.set_autocast_enabled),
                "set_autocast_dtype": partial(_for_the_cpu_too, torch.set_autocast_dtype),
            },
        ),
    ]


def _truthfully(function: Callable[..., Any], *args: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return function(*args)


def _on_host(make: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return mark_as_host(make(*args, **kwargs))


def _for_the_cpu_too(setter: Callable[..., None], *args: Any) -> None:
    setter(*args)
    if args[0] == "cuda":
        setter("cpu", *args[1:])


def _remove(mode: CudaInHostMemory) -> None:
    """It need not be the last one pushed, since the import that installed it can be anywhere."""
    mode.is_active = False
    popped = [_pop_mode() for _ in _get_current_function_mode_stack()]
    for other in reversed(popped):
        if other is not mode:
            _push_mode(other)
