"""A CUDA kernel that runs on either device."""

import copy
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.ambient import Ambient
from gpuops.compiler.assembling import require_header, require_size
from gpuops.compiler.entries import EntrySignature, Parameter
from gpuops.compiler.names import name_expressions, wanted_names
from gpuops.compiler.options import cupy_options
from gpuops.compiler.program import Program, Source, compile_source
from gpuops.compiler.text import decode, plain, read_source
from gpuops.core.geometry import checked_geometry
from gpuops.core.host_arrays import HostArray, describe_array, is_torch_tensor
from gpuops.core.lending import Loan, lend
from gpuops.core.tensor import Tensor, common_device
from gpuops.core.tensor_map import MAP_DTYPE, TensorMap, encoded
from gpuops.core.variables import HostVariables, find_variable
from gpuops.devices.discovery import get_device, is_cupy_array
from gpuops.devices.protocol import Device, DeviceModule, Extents, Launcher
from gpuops.emulator.async_units.tensor_maps import TiledLayout
from gpuops.emulator.options import monitored
from gpuops.emulator.targets import CPU_TARGETS, H100
from gpuops.errors import DTypeError, KernelFault, UsageError
from gpuops.numerics.arguments import as_tuple, require_text
from gpuops.numerics.dtypes import as_scalar, is_float

Argument = Tensor | np.generic
Maps = dict[int, TiledLayout]  # by position: the tensors that go as tensor maps, and not pointers

_record = Ambient["list[BoundKernel] | None"]("record", None)
_inspected_for = Ambient["Device | None"]("inspected for", None)
_kernels = weakref.WeakSet["Kernel"]()
Step = Callable[[], object]


@contextmanager
def recording() -> Iterator[list["BoundKernel"]]:
    """Collects the kernels that are bound or called inside. An enclosing one gets them too."""
    bound: list[BoundKernel] = []
    outer = _record.get()
    try:
        with _record.set(bound):
            yield bound
    finally:
        if outer is not None:
            outer.extend(bound)


def is_recording() -> bool:
    return _record.get() is not None


class Kernel:
    """Called like `cupy.RawKernel`, but it keeps subnormals and checks its arguments."""

    def __init__(
        self, source: str, name: str, options: Sequence[str] = (), *, filename: str = "kernel.cu"
    ) -> None:
        if not isinstance(source, str):
            raise UsageError(f"a kernel's source is CUDA text, not {type(source).__name__}")
        given = options if isinstance(options, str) else as_tuple("options", options)
        if isinstance(given, str) or not all(isinstance(option, str) for option in given):
            raise UsageError(f"a kernel's options are a sequence of strings, not {options!r}")
        if not isinstance(name, str):
            raise UsageError(f"a kernel's name is a string, not {name!r}")
        require_text(filename=filename)
        self.name = name
        self._source = Source(
            plain(source), given, filename, name_expressions(name), wanted_names(name)
        )
        # Siblings share this. A module under None has every kernel of the source.
        self._modules: dict[tuple[Device, tuple[str, ...] | None], DeviceModule] = {}
        self._variables = HostVariables()
        _kernels.add(self)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], name: str | None = None, options: Sequence[str] = ()
    ) -> "Kernel":
        """A kernel of a `.cu` or `.ptx` file. The name may be left out if it has only one."""
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"a kernel's file is given by its path, not {type(path).__name__}")
        is_ptx = Path(path).suffix.lower() == ".ptx"
        try:
            if is_ptx:
                require_size(os.fspath(path), Path(path).stat().st_size)
            text = read_source(Path(path))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"cannot read {os.fspath(path)[:200]!r}: {reason}") from None
        kernel = cls(
            text, "" if name is None else name, options, filename=str(Path(path).absolute())
        )
        if is_ptx:
            kernel._read_as_ptx()
        return kernel._the_only_one(os.fspath(path)) if name is None else kernel

    @classmethod
    def from_ptx(
        cls, text: str | bytes, name: str | None = None, *, filename: str = "kernel.ptx"
    ) -> "Kernel":
        """A kernel of a PTX module. The name may be left out if it has only one."""
        require_text(filename=filename)
        if isinstance(text, bytes):  # as NVRTC's bindings give it
            require_size(filename, len(text))
            text = decode(text, Path(filename))
        if not isinstance(text, str):
            raise UsageError(f"from_ptx takes PTX text, not {type(text).__name__}")
        kernel = cls(text, "" if name is None else name, filename=filename)
        kernel._read_as_ptx()
        return kernel._the_only_one(filename) if name is None else kernel

    def _read_as_ptx(self) -> None:
        if options := self._source.options:
            raise UsageError(f"PTX is compiled already, so it takes no options: {list(options)}")
        text = self._source.text.rstrip("\0\x1a\n")  # a C string's end, or a DOS file's
        self._source = Source(text, name=self._source.name, is_ptx=True)
        require_header(self._source)

    def _the_only_one(self, place: str) -> "Kernel":
        program = inspect_source(self._source)
        names = program.kernels()
        if not names:
            raise UsageError(f"{place} has no {self._source.keyword}")
        if len(names) > 1 or names[0].endswith("<...>"):
            raise UsageError(f"name the kernel to take from {place}: {', '.join(names)}")
        if program.has(names[0]):
            self.name = names[0]
            return self
        kernel = sibling(self, names[0])
        inspect_source(source_of(kernel))  # raises the error that kept it out
        return kernel

    @classmethod
    def from_cupy(cls, raw_kernel: Any) -> "Kernel":
        """A `cupy.RawKernel`'s source, built with CuPy's flags. So it flushes subnormals."""
        if not all(hasattr(raw_kernel, field) for field in ("code", "name", "options")):
            raise UsageError(f"from_cupy takes a cupy.RawKernel, not {type(raw_kernel).__name__}")
        if not raw_kernel.code:
            raise UsageError(
                f"the RawKernel {raw_kernel.name!r} has no source, as it came from a compiled "
                "file; give its source to gpuops.Kernel or Kernel.from_file"
            )
        return cls(raw_kernel.code, raw_kernel.name, cupy_options(raw_kernel.options))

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
        with monitored(self.name):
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
        args = as_tuple("args", args)
        given = [self._argument(*pair) for pair in enumerate(args)]
        maps = {at: arg._layout for at, arg in enumerate(args) if isinstance(arg, TensorMap)}
        device = common_device(arg for arg in given if isinstance(arg, Tensor))
        arguments, loan = lend(given, device, self._module(device).program, self.name)
        return self._bind(device, grid, block, arguments, shared_mem, loan, maps)

    def _bind(
        self,
        device: Device,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: list[Argument],
        shared_mem: int,
        loan: Loan | None = None,
        maps: Maps | None = None,
    ) -> "BoundKernel":
        module = self._module(device)
        signature = module.program.signature(self.name)
        self._check_arguments(signature, arguments, maps := maps or {})
        try:
            geometry = checked_geometry(self.name, grid, block, shared_mem, signature)
        except KernelFault as fault:
            from gpuops.emulator.faults import FindingOrigin  # it loads LLVM

            fault._origin = FindingOrigin.of_kernel(self.name, module.program)
            raise
        bound = BoundKernel(
            module, self.name, *geometry, arguments, int(shared_mem), self._variables, loan, maps
        )
        if (record := _record.get()) is not None:
            record.append(bound)
        return bound

    def get_global(
        self,
        name: str,
        dtype: object = "uint8",
        shape: Iterable[int] | int | None = None,
        *,
        device: str | Device | None = None,
    ) -> Tensor:
        """A `__constant__` or `__device__` variable, whole. It has one value on all devices."""
        require_text(name=name)
        if name not in self._variables:
            target = get_device(device)
            module = self._module(target)
            if module.program.declared is not None and not find_variable(module.program, name):
                # Pruning has dropped it, but a sibling may use it.
                wider = replace(self._source, wanted=(*wanted_names(self.name), name))
                module = target.load(compile_source(wider, target.architecture))
            self._variables.add(name, target, module)
        return self._variables.tensor(name, dtype, shape)

    def _module(self, device: Device) -> DeviceModule:
        wanted = self._source.wanted
        module = self._modules.get((device, None)) or self._modules.get((device, wanted))
        if module is None:
            program = compile_source(self._source, device.architecture)
            module = device.load(program)
            self._modules[device, None if program.declared is None else wanted] = module
        return module

    def _argument(self, position: int, value: object) -> Argument | HostArray:
        """Python scalars go as CuPy sends them: int as 64 bits, float as double."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, TensorMap):
            return value._array
        if is_cupy_array(value):
            return Tensor.from_cupy(value)
        if value is None:
            return np.uint64(0)
        if isinstance(value, np.ndarray) or is_torch_tensor(value):
            return describe_array(value, f"argument {position} of kernel {self.name!r}")
        if isinstance(value, np.generic | int | float | complex):
            array = np.asarray(value)
            if array.dtype.kind in "biufcV" and not array.dtype.hasobject:
                return as_scalar(array.astype(array.dtype.newbyteorder("=")))
        raise DTypeError(
            f"argument {position} of kernel {self.name!r} must be a Tensor, an array of NumPy, "
            f"CuPy or PyTorch, None or a scalar of at most 64 bits, not this {type(value).__name__}"
        )

    def _check_arguments(
        self, signature: EntrySignature, arguments: list[Argument], maps: Maps
    ) -> None:
        if len(arguments) != len(signature.parameters):
            raise UsageError(
                f"kernel {self.name!r} takes {len(signature.parameters)} arguments, "
                f"not {len(arguments)}"
            )
        for position, parameter in enumerate(signature.parameters):
            given = arguments[position]
            kind: str = "a pointer"
            dtype: np.dtype[Any] = np.dtype(np.uint64)
            if position in maps:
                kind, dtype = "a tensor map", MAP_DTYPE
            elif not isinstance(given, Tensor):
                kind, dtype = "", given.dtype
            # 16-bit floats and structs are raw bytes to PTX.
            typed = parameter.kind != "b" and parameter.size >= 4 and dtype.kind != "V"
            if dtype.itemsize != parameter.size or (
                typed and is_float(dtype) != (parameter.kind == "f")
            ):
                raise DTypeError(
                    f"argument {position} of kernel {self.name!r} is {kind or dtype}, "
                    f"but the kernel takes {_describe(parameter)}"
                )


def sibling(kernel: Kernel, name: str) -> Kernel:
    """Another kernel of the same source. If that compiles whole, the two share one module."""
    other = copy.copy(kernel)
    if kernel._source.is_ptx:
        other.name = name
        return other
    other.name, other._source = name, replace(kernel._source, wanted=wanted_names(name))
    if not set(expressions := name_expressions(name)) <= set(kernel._source.expressions):
        # Except a template's instance, which exists only if the compiler is asked for it.
        other._source, other._modules = replace(other._source, expressions=expressions), {}
    return other


def kernel_of(source: Source, name: str) -> Kernel:
    kernel = Kernel("", name)
    kernel._source = source
    return kernel


def all_kernels() -> list[Kernel]:
    return list(_kernels)


def source_of(kernel: Kernel) -> Source:
    return kernel._source


def inspect_source(source: Source) -> Program:
    """For questions that come before a launch. `#if __CUDA_ARCH__` can change the answers."""
    if source.is_ptx:
        return Program(source, source.text, b"")
    device = _inspected_for.get() or CPU_TARGETS.get(os.environ.get("GPUOPS_DEVICE", ""), H100)
    return compile_source(source, f"compute_{device.capability}")


def inspecting_for(device: Device) -> AbstractContextManager[None]:
    return _inspected_for.set(device)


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
        module: DeviceModule,
        name: str,
        grid: Extents,
        block: Extents,
        arguments: list[Argument],
        shared: int,
        variables: HostVariables,
        loan: Loan | None,
        maps: Maps,
    ) -> None:
        self.module, self.name, self.grid, self.block = module, name, grid, block
        self.arguments, self.shared, self._variables = arguments, shared, variables
        self._loan, self.maps = loan, maps
        self._launch: Callable[[], None] | None = None

    def __call__(self) -> None:
        self.direct()()

    def direct(self) -> Callable[[], None]:
        """The launch with the least in its way. The tensors must have their memory by now."""
        if self._launch is None:
            self._launch = partial(self.launcher(), tuple(self.scalars()))
        return self._launch

    def launcher(self) -> Launcher:
        launch = self.module.launcher(self.name, self.grid, self.block, self.shared)
        launch = self._variables.around(launch, self.module)
        return partial(self._loan.launch, launch) if self._loan else launch

    def scalars(self) -> list[np.generic]:
        return [self._scalar(*pair) for pair in enumerate(self.arguments)]

    def _scalar(self, position: int, argument: Argument) -> np.generic:
        if not isinstance(argument, Tensor):
            return argument
        if position in self.maps:
            return encoded(self.maps[position], argument)
        return np.uint64(argument.address)


class InTurn:
    """The `scratch` gets its memory at the first run, since configuring a plan allocates none."""

    def __init__(self, steps: Iterable[Step], scratch: Iterable[Tensor]) -> None:
        self.steps, self.scratch = list[Step](), list(scratch)
        for step in steps:
            self.steps += step.steps if isinstance(step, InTurn) else [step]
            self.scratch += step.scratch if isinstance(step, InTurn) else []

    def __call__(self) -> None:
        for tensor in self.scratch:
            tensor.allocate()
        for step in self.steps:
            step()


def in_turn(*steps: Step, scratch: Sequence[Tensor] = ()) -> Step:
    return steps[0] if len(steps) == 1 and not scratch else InTurn(steps, scratch)
