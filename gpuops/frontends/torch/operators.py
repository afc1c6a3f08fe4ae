"""Operators that a program has registered in Python, as with `torch.library.custom_op`."""

import warnings
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import torch

from gpuops.frontends.torch.placement import are_on_host

_KEYS = ("CUDA", "CompositeExplicitAutograd")  # the second serves every device
_PYTORCHS_OWN = ("aten", "prims", "profiler")


class OperatorRoutes:
    """The dispatcher sees host tensors, so each operator's CUDA kernel gets the CPU's key."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._seen = stack, set[object]()

    def add(self, operator: Any, mode: AbstractContextManager[object]) -> None:
        if operator in self._seen:
            return
        self._seen.add(operator)
        if isinstance(operator, torch._ops.OpOverloadPacket):
            for overload in operator.overloads():
                self.add(getattr(operator, overload), mode)
        elif operator.namespace not in _PYTORCHS_OWN:
            name = operator.name().replace("::", "/")
            if any(f"{name}/{key}" in torch.library._impls for key in _KEYS):
                self._route(operator, mode)

    def _route(self, operator: Any, mode: AbstractContextManager[object]) -> None:
        on_gpu = on_host = torch.library.get_kernel(operator, "CUDA")
        if operator.has_kernel_for_dispatch_key("CPU"):
            on_host = torch.library.get_kernel(operator, "CPU")

        def run(keys: object, *args: Any, **kwargs: Any) -> Any:
            kernel = on_host if are_on_host([*args, *kwargs.values()]) else on_gpu
            with mode:
                return kernel.call_boxed(keys, *args, **kwargs)

        scope = torch.library._scoped_library(operator.namespace, "FRAGMENT")
        with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
            library = self._stack.enter_context(scope)
            library.impl(operator, run, "CPU", with_keyset=True, allow_override=True)
