"""The host's access to `__constant__` and `__device__` variables."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuops.compiler.names import demangle
from gpuops.compiler.program import Program
from gpuops.core.spec import as_shape
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Buffer, Device, DeviceModule, Launcher
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.syntax import Variable
from gpuops.errors import ShapeError, UsageError, suggestion
from gpuops.numerics.dtypes import as_dtype


class _Home(NamedTuple):
    variable: Variable
    device: Device
    module: DeviceModule
    buffer: Buffer


class HostVariables:
    """Those of one source that the host has asked for.

    A source has a module for each device, and one for each kernel if it is pruned. A variable
    lives in the module that was asked first, and is copied to and from any other around a launch.
    """

    def __init__(self) -> None:
        self._homes: dict[str, _Home] = {}  # by each name that was used, and by symbol

    def __contains__(self, name: str) -> bool:
        return name in self._homes

    def add(self, name: str, device: Device, module: DeviceModule) -> None:
        variable = find_variable(module.program, name)
        if variable is None:
            known = map(demangle, _variables(module.program.ptx))
            raise UsageError(
                f"{module.program.source.name} has no __constant__ or __device__ variable "
                f"{name!r}; {suggestion(name, (other for other in known if '$' not in other))}"
            )
        home = _Home(variable, device, module, module.variable(variable.name))
        self._homes[name] = self._homes.setdefault(variable.name, home)

    def tensor(self, name: str, dtype: object, shape: Iterable[int] | int | None) -> Tensor:
        home, element = self._homes[name], as_dtype(dtype)
        size = home.variable.size
        extents = as_shape(size // element.itemsize if shape is None else shape)
        if (asked := math.prod(extents) * element.itemsize) != size:
            raise ShapeError(
                f"the variable {name!r} has {size:,} bytes, and {element} of shape {extents} "
                f"has {asked:,}"
            )
        tensor = Tensor(extents, element, device=home.device)
        tensor._place(home.buffer, 0, tensor.strides)
        return tensor

    def around(self, launch: Launcher, module: DeviceModule) -> Launcher:
        copies = [
            (home.variable, home.buffer, module.variable(symbol))
            for symbol, home in self._homes.items()
            if home.module is not module
            and (own := _variables(module.program.ptx).get(symbol))
            and own.size == home.variable.size
        ]

        def launch_with_copies(arguments: tuple[np.generic, ...]) -> None:
            for variable, home, copy in copies:
                copy.write(0, home.read(0, variable.size))
            launch(arguments)
            for variable, home, copy in copies:
                if variable.space == "global":
                    home.write(0, copy.read(0, variable.size))

        return launch_with_copies if copies else launch


def find_variable(program: Program, name: str) -> Variable | None:
    """By its symbol or its name in C++, where a namespace may be left out."""
    variables = _variables(program.ptx)
    if name in variables:
        return variables[name]
    found = [symbol for symbol in variables if f"::{demangle(symbol)}".endswith(f"::{name}")]
    if len(found) > 1:
        choices = ", ".join(map(demangle, found))
        raise UsageError(f"{name!r} fits several variables of {program.source.name}: {choices}")
    return variables[found[0]] if found else None


@lru_cache(maxsize=16)
def _variables(ptx: str) -> dict[str, Variable]:
    declared = parse_module(ptx).scope.variables.items()
    return {name: variable for name, variable in declared if variable.space in ("global", "const")}
