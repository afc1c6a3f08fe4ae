"""The stand-in's modules and launches. A cubin stands for the PTX that it was assembled from."""

import ctypes
import functools
from pathlib import Path

import cupy
import numpy as np
from cupy._core._scalar import CScalar

from gpuops.compiler.program import Program, compile_source
from gpuops.compiler.resources import resources_of
from gpuops.core.kernel import Kernel, source_of
from tests.cuda_stand_in import emulation, memory
from tests.cuda_stand_in.context import CONTEXT, current_stream

ARCHITECTURE = "sm_90"
_PROGRAMS = {}  # by cubin
_SHARED_BYTES_UNASKED = 48 << 10
_INVALID_VALUE, _INVALID_IMAGE = 1, 200


def remember_programs():
    """CuPy is given only a cubin, and the emulator needs the PTX."""
    construct = Program.__init__

    def construct_and_remember(program, *arguments, **keywords):
        construct(program, *arguments, **keywords)
        _PROGRAMS.setdefault(program.cubin, program)  # a later one may be an altered copy

    Program.__init__ = construct_and_remember


class DriverError(cupy.cuda.driver.CUDADriverError):
    """CuPy's own asks the driver for its text."""

    def __init__(self, status, text):
        RuntimeError.__init__(self, text)
        self.status = status


class Function:
    def __init__(self, program, module, name, enable_cooperative_groups=False):
        self.enable_cooperative_groups = enable_cooperative_groups
        self.kernel = self.ptr = self  # CuPy's function object, and the driver's handle in it
        self._program, self._launch, self._name = program, emulation.launcher(module), name
        self._sizes = [parameter.size for parameter in program.signature(name).parameters]

    @functools.cached_property
    def shared_size_bytes(self):
        return resources_of(self._program.source, self._name, ARCHITECTURE).shared_bytes

    @functools.cached_property
    def max_dynamic_shared_size_bytes(self):
        return _SHARED_BYTES_UNASKED - self.shared_size_bytes

    def occupancy(self, threads, shared):
        resources = resources_of(self._program.source, self._name, ARCHITECTURE)
        return emulation.occupancy(threads, resources.registers, resources.shared_bytes + shared)

    def __call__(self, grid, block, args, *, shared_mem=0):
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError("the grid and the block must be tuples")
        # The driver takes as many bytes as each parameter declares.
        packed = [_pack(value)[:size] for value, size in zip(args, self._sizes, strict=True)]
        if CONTEXT.status:
            raise DriverError(CONTEXT.status, f"CUDA error {CONTEXT.status}")
        if shared_mem and shared_mem > self.max_dynamic_shared_size_bytes:
            raise DriverError(_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE: invalid argument")
        launch = self._name, _extents(grid), _extents(block), packed, shared_mem
        current_stream().submit(functools.partial(self._launch, *launch))


@functools.cache  # by path, as in CuPy
class RawModule:
    def __init__(self, *, path, enable_cooperative_groups=False):
        self._cooperates = enable_cooperative_groups
        if not isinstance(path, str):
            raise TypeError("the path must be a str")
        self._program = _PROGRAMS.get(Path(path).read_bytes())
        if self._program is None:
            raise DriverError(_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE: no whole cubin")
        self._module = emulation.load(self._program)

    def get_function(self, name):
        return Function(self._program, self._module, name, self._cooperates)

    def get_global(self, name):
        return memory.Pointer(memory.VariableMemory(self._module.variable(name)), 0)


class RawKernel(cupy.RawKernel):
    @functools.cached_property
    def _function(self):
        program = compile_source(source_of(Kernel.from_cupy(self)), ARCHITECTURE)
        return Function(program, emulation.load(program), self.name)

    def __call__(self, grid, block, args, *, shared_mem=0):
        self._function(grid, block, args, shared_mem=shared_mem)


def _pack(value):
    if value is None or isinstance(value, cupy.ndarray):
        value = np.uint64(0 if value is None else value.data.ptr)
    scalar = CScalar(value)
    return ctypes.string_at(scalar.ptr, scalar.dtype.itemsize)


def _extents(given):
    """CuPy makes 1 of an extent below 1."""
    return tuple(max(int(extent), 1) for extent in (*given, 1, 1)[:3])
