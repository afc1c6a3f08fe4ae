"""Sends the calls of a CuPy that is imported already to ours, and back again afterwards."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from gpuops.devices.protocol import Device
from gpuops.frontends.cupy.elementwise import ElementwiseKernel
from gpuops.frontends.cupy.modules import KERNEL_CLASSES, modules
from gpuops.frontends.cupy.raw import RawKernel, RawModule
from gpuops.frontends.cupy.reduction import ReductionKernel
from gpuops.frontends.cupy.refusals import Refused

_FLAGS_WORD = 21  # of `tp_flags` in CPython's type object
_IMMUTABLE = 1 << 8
_MAX_TWINS = 256

# By the original's identity. CuPy's kernels take neither attributes nor weak references.
_twins: dict[int, tuple[Any, Any]] = {}


@contextmanager
def installed(device: Device) -> Iterator[None]:
    """Only the kernels. Those made before are covered, since it is their classes that change."""
    cupy = sys.modules["cupy"]
    methods = [
        (cupy.RawKernel, _raw_kernel, ["__call__", "compile", "max_dynamic_shared_size_bytes"]),
        (cupy._core.RawModule, _raw_module, ["compile", "get_function", "get_global"]),
        (cupy.ElementwiseKernel, _elementwise_kernel, ["__call__"]),
        (cupy.ReductionKernel, _reduction_kernel, ["__call__"]),
    ]
    with ExitStack() as stack:
        for kind, make, names in methods:
            for name in names:
                owner = next(base for base in kind.__mro__ if name in vars(base))
                stack.callback(_set_member, owner, name, vars(owner)[name])
                _set_member(owner, name, _forwarding(make, name))
        yield


@contextmanager
def functions_redirected() -> Iterator[None]:
    """A name that a program took with `from cupy import` stays CuPy's own."""
    with ExitStack() as stack:
        for theirs in filter(None, map(sys.modules.get, modules())):
            names, members = _replacements(theirs), vars(theirs)
            stack.callback(members.update, {name: members[name] for name in names})
            members.update(names)
        yield


@cache
def _replacements(theirs: ModuleType) -> dict[str, Any]:
    ours = vars(modules()[theirs.__name__])
    shared = (name for name in ours.keys() & vars(theirs).keys() if name[0] != "_")
    return {name: ours[name] for name in shared if _takes_the_place(ours[name])}


def _takes_the_place(value: object) -> bool:
    """A kernel that is made meanwhile must still run on a GPU later."""
    is_a_submodule = isinstance(value, ModuleType) and not isinstance(value, Refused)
    return not (is_a_submodule or any(value is kind for kind in KERNEL_CLASSES))


def _set_member(kind: type, name: str, value: object) -> None:
    """CuPy's classes are Cython's, which are immutable but for clearing this flag."""
    flags, before = ctypes.c_ulong.from_address(id(kind) + 8 * _FLAGS_WORD), kind.__flags__
    assert flags.value == before
    flags.value &= ~_IMMUTABLE
    try:
        setattr(kind, name, value)
    finally:
        flags.value |= before & _IMMUTABLE


def _forwarding(make: Callable[[Any], Any], name: str) -> property:
    def twin(original: object) -> Any:
        entry = _twins.pop(id(original), None) or (original, make(original))
        _twins[id(original)] = entry  # the latest last
        if len(_twins) > _MAX_TWINS:
            del _twins[next(iter(_twins))]
        return entry[1]

    return property(
        lambda original: getattr(twin(original), name),
        lambda original, value: setattr(twin(original), name, value),
    )


def _raw_kernel(kernel: Any) -> RawKernel:
    state = kernel.__getstate__()  # it may have come of a RawModule
    keys = ("code", "options", "backend", "translate_cucomplex", "name_expressions")
    if state["code"] and not state["name_expressions"]:
        return RawKernel(
            *(kernel.code, kernel.name, kernel.options, kernel.backend),
            translate_cucomplex=state["translate_cucomplex"],
        )
    module = RawModule(path=state["file_path"], **{key: state[key] for key in keys})
    return module.get_function(kernel.name)


def _raw_module(module: Any) -> RawModule:
    keys = ("code", "options", "backend", "name_expressions")
    return RawModule(path=module.file_path, **{key: getattr(module, key) for key in keys})


def _elementwise_kernel(kernel: Any) -> ElementwiseKernel:
    keys = ("operation", "name", "reduce_dims", "preamble", "no_return", "return_tuple")
    named = {key: getattr(kernel, key) for key in keys}
    return ElementwiseKernel(*_parameters(kernel), **{**named, **kernel.kwargs})


def _reduction_kernel(kernel: Any) -> ReductionKernel:
    keys = ("map_expr", "reduce_expr", "post_map_expr", "identity", "name", "reduce_type")
    named = {key: getattr(kernel, key) for key in (*keys, "reduce_dims", "preamble", "options")}
    return ReductionKernel(*_parameters(kernel), **named)


def _parameters(kernel: Any) -> tuple[str, str]:
    def declared(parameter: Any) -> str:
        keywords = "raw " * parameter.raw + "_non_const " * (not parameter.is_const)
        kind = parameter.ctype if parameter.dtype is None else parameter.dtype.name
        return f"{keywords}{kind} {parameter.name}"

    return ", ".join(map(declared, kernel.in_params)), ", ".join(map(declared, kernel.out_params))
