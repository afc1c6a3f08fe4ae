"""A CUDA kernel that runs on either device."""

import copy
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from gpuops.compiler.program import Parameter, Signature, Source
from gpuops.core.tensor import Tensor, common_device
from gpuops.devices.discovery import is_cupy_array
from gpuops.devices.protocol import Device, Extents, Module
from gpuops.errors import DTypeError, KernelFault, UsageError
from gpuops.numerics.dtypes import as_scalar, is_float

_MAX_GRID, _MAX_BLOCK, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024

Argument = Tensor | np.generic

_record: ContextVar[list["BoundKernel"] | None] = ContextVar("record", default=None)


@contextmanager
def recording() -> Iterator[list["BoundKernel"]]:
    """Collects the kernels that are bound or called inside."""
    bound: list[BoundKernel] = []
    token = _record.set(bound)
    try:
        yield bound
    finally:
        _record.reset(token)


class Kernel:
    """Called like `cupy.RawKernel`, but it keeps subnormals and checks its arguments."""

    def __init__(
        self, source: str, name: str, options: Sequence[str] = (), *, filename: str = "kernel.cu"
    ) -> None:
        if not isinstance(source, str):
            raise UsageError(f"a kernel's source is CUDA text, not {type(source).__name__}")
        if isinstance(options, str) or not all(isinstance(each, str) for each in options):
            raise UsageError(f"a kernel's options are a sequence of strings, not {options!r}")
        self.name = name
        self._source = Source(source, tuple(options), filename)
        self._modules: dict[Device, Module] = {}

    def __repr__(self) -> str:
        return f"<gpuops.Kernel {self.name}>"

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
    ) -> None:
        self.bind(grid, block, args, shared_mem=shared_mem)()

    def bind(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
    ) -> "BoundKernel":
        """Compiles and checks now, and launches at each call. Tensors may be allocated between."""
        arguments = [self._argument(position, each) for position, each in enumerate(args)]
        device = common_device(each for each in arguments if isinstance(each, Tensor))
        if device not in self._modules:
            self._modules[device] = device.load(self._source)
        module = self._modules[device]
        signature = module.program.signature(self.name)
        self._check_arguments(signature, arguments)
        if operator.index(shared_mem) < 0:
            raise self._invalid(f"shared_mem is {shared_mem}")
        geometry = self._geometry(signature, grid, block)
        bound = BoundKernel(module, self.name, *geometry, arguments, int(shared_mem))
        if (record := _record.get()) is not None:
            record.append(bound)
        return bound

    def _argument(self, position: int, value: object) -> Argument:
        """Python scalars go as CuPy sends them: int as 64 bits, float as double."""
        if isinstance(value, Tensor):
            return value
        if is_cupy_array(value):
            return Tensor.from_cupy(value)
        if value is None:
            return np.uint64(0)
        if isinstance(value, np.ndarray | np.generic | int | float | complex):
            array = np.asarray(value)
            if array.size == 1 and array.dtype.kind in "biufcV" and not array.dtype.hasobject:
                return as_scalar(array.astype(array.dtype.newbyteorder("=")))
        raise DTypeError(
            f"argument {position} of kernel {self.name!r} must be a Tensor, a CuPy array, None "
            f"or a scalar of at most 64 bits, not this {type(value).__name__}"
        )

    def _check_arguments(self, signature: Signature, arguments: list[Argument]) -> None:
        if len(arguments) != len(signature.parameters):
            raise UsageError(
                f"kernel {self.name!r} takes {len(signature.parameters)} arguments, "
                f"not {len(arguments)}"
            )
        for position, parameter in enumerate(signature.parameters):
            given = arguments[position]
            dtype = np.dtype(np.uint64) if isinstance(given, Tensor) else given.dtype
            # 16-bit floats and structs are raw bytes to PTX.
            typed = parameter.kind != "b" and parameter.size >= 4 and dtype.kind != "V"
            if dtype.itemsize != parameter.size or (
                typed and is_float(dtype) != (parameter.kind == "f")
            ):
                raise DTypeError(
                    f"argument {position} of kernel {self.name!r} is "
                    f"{'a pointer' if isinstance(given, Tensor) else dtype}, "
                    f"but the kernel takes {_describe(parameter)}"
                )

    def _geometry(
        self, signature: Signature, grid: Sequence[int], block: Sequence[int]
    ) -> tuple[Extents, Extents]:
        extents = self._extents("grid", grid, _MAX_GRID), self._extents("block", block, _MAX_BLOCK)
        threads, limit = math.prod(extents[1]), signature.max_threads or _MAX_THREADS
        if threads > limit:
            raise self._invalid(f"the block has {threads} threads, and the limit is {limit}")
        return extents

    def _extents(self, what: str, given: Sequence[int], limits: Extents) -> Extents:
        try:
            x, y, z = (*map(operator.index, given), *[1] * (3 - max(len(given), 1)))
        except (TypeError, ValueError):
            raise UsageError(f"a {what} is a tuple of 1 to 3 integers, not {given!r}") from None
        for axis, extent, limit in zip("xyz", (x, y, z), limits, strict=True):
            # CuPy would turn 0 into 1, and run a block on a null pointer.
            if not 1 <= extent <= limit:
                raise self._invalid(f"{what}.{axis} is {extent}, outside 1 to {limit}")
        return x, y, z

    def _invalid(self, reason: str) -> KernelFault:
        return KernelFault(f"invalid launch of kernel {self.name!r}: {reason}")


def sibling(kernel: Kernel, name: str) -> Kernel:
    """Another kernel of the same source. The two share one compile and one loaded module."""
    other = copy.copy(kernel)
    other.name = name
    return other


def _describe(parameter: Parameter) -> str:
    if parameter.kind == "b":
        return f"{parameter.size} bytes"
    if parameter.kind == "f":
        return f"a float: pass np.float{8 * parameter.size}"
    pointer = "a pointer or " if parameter.size == 8 else ""
    return f"{pointer}an integer such as np.int{8 * parameter.size}"


class BoundKernel:
    """A launch with all its arguments. It keeps its tensors alive."""

    def __init__(
        self,
        module: Module,
        name: str,
        grid: Extents,
        block: Extents,
        arguments: list[Argument],
        shared: int,
    ) -> None:
        self.module, self.name, self.grid, self.block = module, name, grid, block
        self.arguments, self.shared = arguments, shared
        self._launch: Callable[[], None] | None = None

    def __call__(self) -> None:
        if self._launch is None:
            self._launch = self.module.bind(
                self.name, self.grid, self.block, self.scalars(), self.shared
            )
        self._launch()

    def scalars(self) -> list[np.generic]:
        return [
            np.uint64(each.address) if isinstance(each, Tensor) else each for each in self.arguments
        ]
