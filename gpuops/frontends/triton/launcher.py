"""Launches a kernel that Triton has compiled, with the arguments that its own launcher takes."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuops.ambient import Ambient
from gpuops.compiler.source import Source
from gpuops.core.host_arrays import HostArray, describe_array, is_torch_tensor
from gpuops.core.kernel import Argument, Kernel, kernel_of
from gpuops.core.lending import Loan
from gpuops.core.storages import refresh_exposed
from gpuops.core.tensor import Tensor
from gpuops.core.tensor_map import checked_layout
from gpuops.devices.protocol import Device
from gpuops.emulator.async_units.tensor_maps import ElementType, TiledLayout
from gpuops.emulator.options import monitored
from gpuops.errors import DeviceError, UsageError
from gpuops.frontends.triton.code import (
    follows_pointers,
    overwrites_copies,
    with_main_file,
    with_narrow_atomics,
)
from gpuops.numerics.dtypes import BFLOAT16

_SCALARS: dict[str, Any] = {
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}").type for bits in (8, 16, 32, 64)},
    **{"i1": np.uint8, "u1": np.uint8, "bf16": BFLOAT16.type},
    **{"fp16": np.float16, "fp32": np.float32, "f32": np.float32, "fp64": np.float64},
}

# Is told of each launch once it has ended.
launch_listener = Ambient[Callable[[Source], None] | None]("Triton's listener", None)


class _Tiled(NamedTuple):
    base: Argument | HostArray
    layout: TiledLayout


class TritonLauncher:
    def __init__(self, device: Device, source: Any, metadata: Any) -> None:
        self._device, self._metadata = device, metadata
        self._signature: dict[str, Any] = dict(source.signature)
        self._function = getattr(getattr(source, "fn", None), "fn", None)
        self._paths: dict[str, Path] = {}
        self._kernel: Kernel | None = None
        self._follows_pointers = True

    @property
    def is_loaded(self) -> bool:
        return bool(self._paths)

    def load(self, paths: dict[str, Path]) -> None:
        """Takes the files of Triton's cache, by their suffixes."""
        self._paths = paths

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: object,
        function: object,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *args: object,
    ) -> None:
        __tracebackhide__ = True
        if enter_hook:
            enter_hook(launch_metadata)
        if x and y and z:
            with monitored(self._metadata.name):
                self._launch((x, y, z), args)
        if exit_hook:
            exit_hook(launch_metadata)

    def _launch(self, grid: tuple[int, int, int], args: Iterable[object]) -> None:
        __tracebackhide__ = True
        metadata = self._metadata
        encodings = iter(getattr(metadata, "tensordesc_meta", None) or ())
        parameters = zip(self._signature, self._signature.values(), args, strict=True)
        grid = (grid[0] * metadata.num_ctas, *grid[1:])  # a program is a cluster
        named = [*_flattened(parameters, encodings), *self._scratch(grid[0] * grid[1] * grid[2])]
        self._kernel = self._kernel or self._load(tuple(name for name, _ in named))
        arguments: list[Any] = [value for _, value in named]
        maps = {at: value.layout for at, value in enumerate(arguments) if isinstance(value, _Tiled)}
        arguments = [value.base if at in maps else value for at, value in enumerate(arguments)]
        arrays = {at: value for at, value in enumerate(arguments) if isinstance(value, HostArray)}
        loan = Loan(arrays, self._device)
        loan.prepare()
        if self._follows_pointers:
            refresh_exposed()
        arguments = [loan.tensors.get(at, value) for at, value in enumerate(arguments)]
        block = (32 * metadata.num_warps,)
        self._kernel._bind(self._device, grid, block, arguments, metadata.shared, maps=maps)()
        if listener := launch_listener.get():
            listener(self._kernel._source)

    def _scratch(self, programs: int) -> Iterator[tuple[str, Argument]]:
        for kind in ("global", "profile"):
            size = programs * getattr(self._metadata, f"{kind}_scratch_size", 0)
            memory = Tensor(size, "uint8", device=self._device).allocate() if size else None
            yield f"{kind} scratch", np.uint64(0) if memory is None else memory

    def _load(self, parameters: tuple[str, ...]) -> Kernel:
        ptx, name = self._paths[".ptx"].read_text(), self._metadata.name
        ir = (self._paths.get(".ttir") or self._paths[".ttgir"]).read_text()  # Gluon has no TTIR
        self._follows_pointers = follows_pointers(ir)
        if self._function:
            ptx = with_main_file(ptx, self._function.__code__.co_filename)
        source = Source(
            with_narrow_atomics(ptx),
            name=f"{name}.ptx",
            is_ptx=True,
            is_legal=True,
            is_triton=True,
            needs_lockstep=overwrites_copies(ir),
            parameters=parameters,
        )
        return kernel_of(source, name)


def tensor_of(value: Any) -> Any:
    """What a descriptor or `triton.reinterpret` has wrapped, or else the value."""
    while not is_torch_tensor(value) and hasattr(value, "base"):
        value = value.base
    return value


def _flattened(
    parameters: Iterable[tuple[str, Any, Any]], encodings: Iterator[dict[str, Any]]
) -> Iterator[tuple[str, Argument | HostArray | _Tiled]]:
    """From each name, Triton's type and value, to the parameters of the PTX.

    On sm_90 the compiler has chosen an encoding for each descriptor.
    """
    for name, kind, value in parameters:
        if kind == "constexpr":
            continue
        if isinstance(kind, tuple):
            names = [f"{name}[{position}]" for position in range(len(kind))]
            yield from _flattened(zip(names, kind, value, strict=True), encodings)
        elif kind[0] == "*":
            yield name, _pointer(name, value)
        elif kind.startswith("tensordesc"):
            encoding = next(encodings, None)
            yield from _tensor_map(name, value, encoding) if encoding else _descriptor(name, value)
        else:
            yield name, _scalar(_SCALARS[kind], value)


def _scalar(kind: Any, value: Any) -> Any:
    """It wraps or overflows in silence, as in C."""
    if issubclass(kind, np.integer):
        return np.uint64(int(value) % (1 << 64)).astype(kind)
    with np.errstate(over="ignore"):
        return kind(value)


def _pointer(name: str, value: Any) -> Argument | HostArray:
    if not is_torch_tensor(tensor := tensor_of(value)):
        return np.uint64(value.data_ptr() if hasattr(value, "data_ptr") else value or 0)
    if not isinstance(array := describe_array(tensor, f"the argument {name!r}"), HostArray):
        raise UsageError(f"the argument {name!r} is on a GPU, and the kernel on the CPU device")
    return array


def _tensor_map(
    name: str, descriptor: Any, encoding: dict[str, Any]
) -> Iterator[tuple[str, Argument | _Tiled]]:
    """On sm_90: the tensor map, the shape and the strides."""
    if encoding.get("is_im2col"):
        raise DeviceError(f"the CPU device cannot run tensor copies in im2col mode, as of {name!r}")
    is_rounded = getattr(descriptor, "round_f32_to_tf32", False)
    type = ElementType.tf32 if is_rounded else ElementType(encoding["elem_type"])
    shape, box = tuple(descriptor.shape), tuple(encoding["block_size"])
    strides = tuple(stride * type.size for stride in descriptor.strides)
    modes = encoding["swizzle"], descriptor.padding == "nan"
    layout = checked_layout(type, shape, strides, box, (1,) * len(box), *modes)
    yield name, _Tiled(_pointer(name, descriptor.base), layout)
    yield from ((name, _scalar(np.int32, extent)) for extent in shape)
    yield from ((name, _scalar(np.int64, stride)) for stride in descriptor.strides)


def _descriptor(name: str, descriptor: Any) -> Iterator[tuple[str, Argument | HostArray]]:
    """Below sm_90: the base, shape and strides, some flags, and the shape and strides again."""
    flags = [descriptor.padding == "nan"]
    if hasattr(descriptor, "round_f32_to_tf32"):
        flags.append(descriptor.round_f32_to_tf32)
    shape, strides = descriptor.shape, descriptor.strides
    yield name, _pointer(name, descriptor.base)
    for kind, values in [
        (np.int64, [*shape, *strides]),
        (np.uint8, flags),
        (np.int32, shape),
        (np.int64, strides),
    ]:
        yield from ((name, _scalar(kind, value)) for value in values)
