"""`cupy.RawKernel` and `cupy.RawModule`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuops.compiler.entries import Parameter
from gpuops.compiler.options import cupy_options
from gpuops.compiler.program import Program
from gpuops.compiler.resources import Resources, resources_of
from gpuops.core.host_arrays import is_torch_tensor
from gpuops.core.kernel import Kernel, sibling, source_of
from gpuops.core.storages import refresh_exposed
from gpuops.emulator.native.buffers import GlobalBuffer
from gpuops.emulator.options import current_options, launching, monitored
from gpuops.emulator.ptx.parser import parse_module
from gpuops.errors import DTypeError, KernelFault, NoSuchKernel, UsageError
from gpuops.frontends.cupy.arrays import ndarray
from gpuops.frontends.cupy.memory import Allocation, MemoryPointer
from gpuops.frontends.cupy.refusals import lacking, refuse
from gpuops.frontends.cupy.runtime import CUDADriverError, current_device
from gpuops.numerics.dtypes import as_scalar

_INVALID_VALUE, _NO_FILE, _NOT_FOUND = 1, 301, 500
_NO_SYMBOL = "CUDA_ERROR_NOT_FOUND: named symbol not found"
_ATTRIBUTES = {"max_threads_per_block", "shared_size_bytes", "local_size_bytes", "num_regs"}
_ATTRIBUTES |= {"const_size_bytes", "ptx_version", "binary_version", "cache_mode_ca"}
_CU_COMPLEX = re.compile(r"^([ \t]*#\s*include\s*)<cuComplex\.h>", re.MULTILINE)
_COMPILED = b"\x7fELF", b"\x50\xed\x55\xba"  # a cubin, and a fatbin


class RawModule:
    __module__ = "cupy"

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: object = None,
    ) -> None:
        if (code is None) == (path is None) or not isinstance(code or path or "", str):
            raise TypeError("a RawModule takes one of code and path, as a str")
        _require_tuples(options=options)
        self.name_expressions = tuple(name_expressions or ())
        if self.name_expressions and (code is None or backend != "nvrtc"):
            raise ValueError("name_expressions need code, and the backend nvrtc")
        if backend not in ("nvrtc", "nvcc"):
            raise ValueError(f"the backend is nvrtc or nvcc, not {backend!r}")
        self.code, self.file_path, self.options, self.backend = code, path, options, backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self._translates, self._filename = translate_cucomplex, "RawModule.cu"
        self._functions: dict[str, RawKernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Without what is loaded, as for another process."""
        return _without(vars(self), "_unnamed") | {"_functions": {}}

    @cached_property
    def _unnamed(self) -> Kernel:
        """Its siblings share its variables."""
        if self.file_path is not None:
            try:
                data = Path(self.file_path).read_bytes()
            except OSError as error:
                raise CUDADriverError(_NO_FILE, f"CUDA_ERROR_FILE_NOT_FOUND: {error}") from None
            if data.startswith(_COMPILED):
                refuse(
                    "cupy.RawModule", f"{self.file_path} is machine code; give its source or PTX"
                )
            return Kernel.from_ptx(data, "", filename=self.file_path)
        code, options = self.code or "", cupy_options(self.options)
        if self._translates:
            code = _CU_COMPLEX.sub(r"\1<cupy/cuComplex_bridge.h>", code)
            options += ("--pre-include=cupy/complex.cuh",)
        kernel = Kernel(code, "", options, filename=self._filename)
        kernel._source = replace(source_of(kernel), expressions=self.name_expressions)
        return kernel

    def compile(self, log_stream: IO[str] | None = None) -> None:
        log = _program(self._unnamed).log
        if log_stream:
            log_stream.write(log)

    def get_function(self, name: str) -> "RawKernel":
        if name not in self._functions:
            kernel = RawKernel(self.code or "", name)
            kernel.code, kernel.options, kernel._module = self.code, self.options, self
            kernel.enable_cooperative_groups = self.enable_cooperative_groups
            kernel.compile()
            self._functions[name] = kernel
        return self._functions[name]

    def get_global(self, name: str) -> MemoryPointer:
        buffer = self._unnamed.get_global(name, device=current_device())._memory
        assert isinstance(buffer, GlobalBuffer)
        return MemoryPointer(Allocation(buffer), 0)

    def _kernel(self, name: str) -> Kernel:
        """The driver finds a kernel only by its symbol."""
        kernel = sibling(self._unnamed, name)
        try:
            symbol = _program(kernel).entry(name)
        except NoSuchKernel as error:
            raise CUDADriverError(_NOT_FOUND, f"{_NO_SYMBOL}: {error}") from None
        if symbol != name and name not in self.name_expressions:
            raise CUDADriverError(
                _NOT_FOUND,
                f"{_NO_SYMBOL}: that of kernel {name!r} is {symbol}. Declare it "
                'extern "C", or list it in the name_expressions of a RawModule',
            )
        return kernel


class RawKernel:
    __module__ = "cupy"

    def __init__(
        self,
        code: str,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: object = None,
    ) -> None:
        self._module = RawModule(
            code=code, options=options, backend=backend, translate_cucomplex=translate_cucomplex
        )
        self._module._filename = re.sub(r"\W", "_", name) + ".cu"
        self.code: str | None = code
        self.name = self.__name__ = name
        self.options, self.backend = options, backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self.preferred_shared_memory_carveout = -1
        self._max_dynamic: int | None = None
        self._resources_by_target: dict[str, Resources] = {}

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return self.attributes[name]
        raise lacking("cupy.RawKernel", name)

    def __getstate__(self) -> dict[str, Any]:
        return _without(vars(self), "_kernel")

    @cached_property
    def _kernel(self) -> Kernel:
        return self._module._kernel(self.name)

    def compile(self, log_stream: IO[str] | None = None) -> None:
        log = _program(self._kernel).log
        if log_stream:
            log_stream.write(log)

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: object = None,
    ) -> None:
        _require_tuples(grid=grid, block=block)
        parameters = _program(self._kernel).signature(self.name).parameters
        arguments = [
            self._argument(position, value, (*parameters[position:], None)[0])
            for position, value in enumerate(args)
        ]
        if shared_mem and shared_mem > (allowed := self.max_dynamic_shared_size_bytes):
            with monitored(self.name):
                raise KernelFault(
                    f"invalid launch of kernel {self.name!r}: shared_mem is {shared_mem:,}, and "
                    f"its max_dynamic_shared_size_bytes is {allowed:,}\n  hint: set that first",
                    kind="launch",
                    cause="shared memory",
                )
        # CuPy runs a block even where the grid is empty.
        grid, block = (tuple(extent or 1 for extent in given) for given in (grid, block))
        launch(self._kernel, grid, block, arguments, shared_mem)

    def _argument(self, position: int, value: Any, parameter: Parameter | None) -> Any:
        if isinstance(value, ndarray):
            return value._as_tensor()
        if isinstance(value, MemoryPointer):
            return np.uint64(value.ptr)
        if is_torch_tensor(value) or (isinstance(value, np.ndarray) and value.size != 1):
            raise DTypeError(
                f"argument {position} of kernel {self.name!r} is a {type(value).__module__}."
                f"{type(value).__name__}, and a RawKernel takes CuPy's arrays: use cupy.asarray"
            )
        if isinstance(value, np.ndarray):
            value = as_scalar(value)  # it goes by value
        if type(value) not in (int, np.int64, np.uint64) or not parameter:
            return value
        # The driver copies the low bytes, which is right as long as they hold the number.
        width = 8 * parameter.size
        if parameter.kind not in "us" or width >= 64:
            return value
        if not -(1 << width - 1) <= value < 1 << width:
            raise DTypeError(
                f"argument {position} of kernel {self.name!r} is {value}, which does not fit the "
                f"{width} bits that the kernel takes"
            )
        return np.dtype(f"u{parameter.size}").type(int(value) % (1 << width))

    @property
    def _resources(self) -> Resources:
        target = current_device().target.name
        if target not in (known := self._resources_by_target):
            known[target] = resources_of(_program(self._kernel).source, self.name, target)
        return known[target]

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        unasked = current_device().target.max_static_shared_bytes - self._resources.shared_bytes
        return unasked if self._max_dynamic is None else self._max_dynamic

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        total, limit = size + self._resources.shared_bytes, current_device().max_shared_bytes
        if total > limit:
            raise CUDADriverError(
                _INVALID_VALUE,
                f"CUDA_ERROR_INVALID_VALUE: {total:,} bytes of shared memory, of {limit:,}",
            )
        self._max_dynamic = size

    @property
    def attributes(self) -> dict[str, int]:
        resources = self._resources
        variables = parse_module(_program(self._kernel).ptx).scope.variables.values()
        declared = _program(self._kernel).signature(self.name).max_threads or 1024
        fitting = current_device().target.max_threads(resources.registers)
        return {
            "max_threads_per_block": min(declared, fitting),
            "shared_size_bytes": resources.shared_bytes,
            "local_size_bytes": resources.local_bytes,
            "num_regs": resources.registers,
            "const_size_bytes": sum(own.size for own in variables if own.space == "const"),
            **dict.fromkeys(("ptx_version", "binary_version"), current_device().capability),
            "cache_mode_ca": 0,
            "max_dynamic_shared_size_bytes": self.max_dynamic_shared_size_bytes,
            "preferred_shared_memory_carveout": self.preferred_shared_memory_carveout,
        }


def launch(
    kernel: Kernel, grid: Sequence[int], block: Sequence[int], args: list[Any], shared: int = 0
) -> None:
    refresh_exposed()  # PyTorch's tensors, which CuPy code passes by address
    with _assembling():
        try:
            bound = kernel.bind(grid, block, args, shared_mem=shared)
        except KernelFault:  # a wrong argument is only a TypeError, which a test may expect
            with monitored(kernel.name):
                raise
        bound()


def _assembling() -> Any:
    """As on a GPU, ptxas has its say. A guarded run has made its own choice."""
    return nullcontext() if current_options().log else launching(assemble=True)


def _program(kernel: Kernel) -> Program:
    with _assembling():
        return kernel._module(current_device()).program


def _without(state: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != name}


def _require_tuples(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, tuple):
            raise UsageError(f"CuPy takes the {name} as a tuple, not {type(value).__name__}")
