"""The parameters of an `ElementwiseKernel` or a `ReductionKernel`, and their CUDA."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np

from gpuops.compiler.cccl import cupy_headers
from gpuops.compiler.options import cupy_options
from gpuops.core.kernel import Kernel
from gpuops.engines.cuda_source import c_type
from gpuops.frontends.cupy.arrays import as_device_array, ndarray, require_operands
from gpuops.frontends.cupy.refusals import refuse
from gpuops.numerics.dtypes import ALL_DTYPES, DType, Shape

_CUDA = Path(__file__).with_name("cuda")
_CUPYS_TYPES = {  # and the header that each needs
    "float16": ("float16", "cupy/float16.cuh"),
    "bfloat16": ("bfloat16", "cupy/bfloat16.cuh"),
    "complex64": ("thrust::complex<float>", "cupy/complex.cuh"),
    "complex128": ("thrust::complex<double>", "cupy/complex.cuh"),
}


class ParameterInfo(NamedTuple):
    name: str
    dtype: DType | None  # None where a placeholder such as T stands for it
    placeholder: str
    raw: bool
    is_const: bool

    @property
    def ctype(self) -> str:
        return self.placeholder if self.dtype is None else type_name(self.dtype)


class Passed(NamedTuple):
    """A parameter, with its argument."""

    parameter: ParameterInfo
    value: Any

    @property
    def is_indexed(self) -> bool:
        """The kernel's loop picks its element."""
        return isinstance(self.value, ndarray) and not self.parameter.raw


class GeneratedKernel:
    """What the two kinds share, under CuPy's names."""

    def __init__(self, name: str, in_params: str, out_params: str) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"Invalid kernel name: {name!r}")
        self.name = self.__name__ = name
        self.in_params = _parse_parameters(in_params, is_const=True)
        self.out_params = _parse_parameters(out_params, is_const=False)
        self.params = self.in_params + self.out_params
        self.nin, self.nout, self.nargs = map(len, (self.in_params, self.out_params, self.params))

    def _pair_up(self, args: Sequence[Any]) -> list[Passed]:
        """Outputs may be left out."""
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(
                f"kernel {self.name!r} takes {self.nin} arguments, or {self.nargs} with its "
                f"outputs, and not {len(args)}"
            )
        require_operands(f"kernel {self.name!r}", *args)
        pairs = zip(args, map(as_device_array, args), strict=True)
        values = (value if array is None else array for value, array in pairs)
        return list(map(Passed, self.params, values))


def _parse_parameters(text: str, is_const: bool) -> tuple[ParameterInfo, ...]:
    parameters = []
    for declaration in text.split(",") if text else ():
        words = declaration.split()
        if len(words) < 2 or not set(words[:-2]) <= {"raw", "_non_const"}:
            raise ValueError(f"a parameter is '[raw] TYPE NAME', not {declaration.strip()!r}")
        *keywords, kind, name = words
        dtype, placeholder = (None, kind) if len(kind) == 1 else (np.dtype(kind), "")
        stays_const = is_const and "_non_const" not in keywords
        parameters.append(ParameterInfo(name, dtype, placeholder, "raw" in keywords, stays_const))
    return tuple(parameters)


def type_name(dtype: DType) -> str:
    if dtype.name in _CUPYS_TYPES:
        return _CUPYS_TYPES[dtype.name][0]
    if dtype not in ALL_DTYPES:
        refuse("cupy.ElementwiseKernel or ReductionKernel", f"it takes numbers, and not {dtype}")
    return c_type(dtype)


def broadcast_shape(passed: Sequence[Passed]) -> Shape | None:
    shapes = [operand.value.shape for operand in passed if operand.is_indexed]
    return np.broadcast_shapes(*shapes) if shapes else None


def decide_types(parameters: Sequence[ParameterInfo], passed: Sequence[Passed]) -> dict[str, DType]:
    """By placeholder. Only arrays decide, and none is ever converted."""
    types: dict[str, DType] = {}
    for parameter, value in passed:
        if isinstance(value, ndarray):
            if parameter.dtype is None:
                types.setdefault(parameter.placeholder, value.dtype)
            if value.dtype != (wanted := dtype_of(parameter, types)):
                because = f", as {parameter.placeholder} is" * bool(parameter.placeholder)
                raise TypeError(
                    f"Type is mismatched: {parameter.name} is {value.dtype}, and should be "
                    f"{wanted}{because}"
                )
    for parameter in parameters:
        if parameter.dtype is None and parameter.placeholder not in types:
            raise TypeError(
                f"no array decides {parameter.placeholder}, the type of {parameter.name}"
            )
    return types


def dtype_of(parameter: ParameterInfo, types: dict[str, DType]) -> DType:
    return types[parameter.placeholder] if parameter.dtype is None else parameter.dtype


def outputs_for(
    parameters: Sequence[ParameterInfo],
    given: Sequence[Passed],
    types: dict[str, DType],
    shape: Shape,
    has_size: bool = False,
) -> list[Passed]:
    for parameter, value in given:
        if not isinstance(value, ndarray):
            raise TypeError(f"the output {parameter.name} must be a cupy.ndarray")
        if not parameter.raw and value.shape != shape:
            raise ValueError(f"Out shape is mismatched: {parameter.name} should be {shape}")
    if not (given or has_size) and any(parameter.raw for parameter in parameters):
        raise ValueError("Output array size is Undecided: pass the raw output, or size")
    return [*given] or [Passed(p, ndarray(shape, dtype_of(p, types))) for p in parameters]


def arranged(
    passed: Sequence[Passed], shape: Shape, axes: Sequence[int], flattens: bool
) -> tuple[list[Passed], Shape]:
    """Broadcast to the shape, with its axes in that order, and flat if all are then contiguous."""
    views = {
        position: np.broadcast_to(operand.value._host, shape).transpose(axes)
        for position, operand in enumerate(passed)
        if operand.is_indexed
    }
    shape = tuple(shape[axis] for axis in axes)
    if flattens and views and len(shape) > 1 and all(v.flags.c_contiguous for v in views.values()):
        views = {position: view.reshape(-1) for position, view in views.items()}
        shape = next(iter(views.values())).shape
    result = list(passed)
    for position, view in views.items():
        if view.size:
            result[position] = Passed(
                passed[position].parameter, passed[position].value._view(view)
            )
        else:
            result[position] = Passed(passed[position].parameter, ndarray(shape, view.dtype))
    return result, shape


class Interface:
    """A kernel's parameters and arguments: the user's in their order, and then the layouts."""

    def __init__(self, passed: Sequence[Passed], types: dict[str, DType], **ranges: Shape) -> None:
        own: dict[str, Any] = {}
        layouts: dict[str, np.void] = {}
        self._views, self._types = list[str](), types
        self._dtypes = {dtype_of(parameter, types).name for parameter, _ in passed}
        for parameter, value in passed:
            name, element = parameter.name, "const " * parameter.is_const + parameter.ctype
            if not isinstance(value, ndarray):
                own[f"{element} {name}"] = _scalar(value, dtype_of(parameter, types))
                continue
            host = value._host
            own[f"{parameter.ctype}* _data_{name}"] = value._as_tensor()
            layout = f"gpuops_cupy::Layout<{host.ndim}> _layout_{name}"
            layouts[layout] = _struct(host.size, *host.shape or (1,), *host.strides or (0,))
            view = (
                f"gpuops_cupy::View<{parameter.ctype}, {host.ndim}, {int(host.flags.c_contiguous)}>"
            )
            self._views.append(
                f"{'const ' * parameter.is_const}{view} {'_raw_' * (not parameter.raw)}{name}"
                f"{{_data_{name}, _layout_{name}}};"
            )
        for name, shape in ranges.items():
            index = [0] * max(len(shape), 1)
            declaration = f"gpuops_cupy::Indexer<{len(shape)}> {name}"
            layouts[declaration] = _struct(int(np.prod(shape)), *shape or (1,), *index)
        self._declarations, self.arguments = [*own, *layouts], [*own.values(), *layouts.values()]

    def kernel(self, template: str, name: str, options: Sequence[str], **fields: object) -> Kernel:
        headers = [_CUPYS_TYPES[dtype][1] for dtype in sorted(self._dtypes & _CUPYS_TYPES.keys())]
        if headers and not cupy_headers():
            refuse(name, f"its types need <{headers[0]}>, so install CuPy for its headers")
        typedefs = (f"typedef {type_name(dtype)} {own};" for own, dtype in self._types.items())
        source = _template(template).substitute(
            fields,
            name=name,
            includes="\n".join(f"#include <{header}>" for header in headers),
            typedefs="\n".join(typedefs),
            parameters=", ".join(self._declarations),
            views="\n  ".join(self._views),
        )
        return _kernel(source, name, tuple(options))


def elements(passed: Sequence[Passed], indexer: str) -> str:
    """Declares each array's current element, under the name of its parameter."""
    return " ".join(
        f"{'const ' * parameter.is_const}{parameter.ctype}& {parameter.name} = "
        f"_raw_{parameter.name}[{indexer}.get()];"
        for parameter in (operand.parameter for operand in passed if operand.is_indexed)
    )


@lru_cache
def _template(name: str) -> Template:
    return Template((_CUDA / name).read_text(encoding="utf-8"))


@lru_cache(maxsize=1024)
def _kernel(source: str, name: str, options: tuple[str, ...]) -> Kernel:
    return Kernel(source, name, (f"-I{_CUDA}", *cupy_options(options)), filename=f"{name}.cu")


def _scalar(value: Any, dtype: DType) -> Any:
    """A Python integer that does not fit is an OverflowError, as in CuPy."""
    with np.errstate(all="ignore"):
        return value.astype(dtype) if isinstance(value, np.generic) else dtype.type(value)


def _struct(*words: int) -> np.void:
    return np.void(np.array(words, np.int64).tobytes())
