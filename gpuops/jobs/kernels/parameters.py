"""A kernel's parameters by name, and the signature that they suggest."""

import re
from typing import NamedTuple

import numpy as np

from gpuops.compiler.assembling import require_header, require_legal
from gpuops.compiler.entries import PtxTarget
from gpuops.compiler.parameter_names import parameter_names
from gpuops.core.kernel import Kernel, inspect_source, source_of
from gpuops.core.parameters import declared_parameters, lane_dtypes
from gpuops.emulator.targets import H100
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import DType

_OUTPUT_NAME = re.compile(r"([dg]_?)?(out|odata|dst|dest|result)", re.IGNORECASE)
_PARAMETER_LOAD = re.compile(r"\bld\.param\.[bu]64\s+([\w%$]+)\s*,\s*\[\s*([\w%$]+)")
_ADDRESS_FROM = re.compile(r"\bcvta\.to\.global\.u64\s+[\w%$]+\s*,\s*([\w%$]+)")


class KernelParameter(NamedTuple):
    name: str
    dtype: DType | None
    is_pointer: bool
    is_const: bool
    lane: DType | None  # of a vector such as float4
    is_from_ptx: bool = False  # so only its size is sure, and a signature may say what it is


def parameters_of(kernel: Kernel) -> list[KernelParameter]:
    """One whose name cannot be found is called after its position, as p0 is."""
    if source_of(kernel).is_ptx:
        return _from_ptx(kernel)
    declared = declared_parameters(kernel)
    names = parameter_names(source_of(kernel), kernel.name, len(declared)) or [""] * len(declared)
    names = [name if name and names.count(name) == 1 else f"p{i}" for i, name in enumerate(names)]
    rows = zip(names, declared, lane_dtypes(kernel), strict=True)
    return [KernelParameter(name, *types, lane) for name, types, lane in rows]


def _from_ptx(kernel: Kernel) -> list[KernelParameter]:
    """Compilers number parameters, as in gemm_param_0, and make every integer unsigned."""
    program = inspect_source(source := source_of(kernel))
    # A syntax error must not show as a missing parameter.
    require_legal(source, str(max(require_header(source), PtxTarget(H100.capability))))
    addresses, found = set(_ADDRESS_FROM.findall(program.ptx)), []
    loads = {name: register for register, name in _PARAMETER_LOAD.findall(program.ptx)}
    for position, (kind, size, name, is_pointer) in enumerate(
        program.signature(kernel.name).parameters
    ):
        is_pointer |= size == 8 and kind != "f" and loads.get(name) in addresses
        is_number = not is_pointer and size in (1, 2, 4, 8) and (kind, size) != ("f", 1)
        dtype = np.dtype(f"{'f' if kind == 'f' else 'i'}{size}") if is_number else None
        if not name.isidentifier() or name.endswith(f"_param_{position}"):
            name = f"p{position}"
        found.append(KernelParameter(name, dtype, is_pointer, False, None, is_from_ptx=True))
    return found


def outputs_among(pointers: list[KernelParameter]) -> list[KernelParameter]:
    """Where `const` or a name sets them apart. Otherwise the last is the output."""
    free = [pointer for pointer in pointers if not pointer.is_const]
    if 0 < len(free) < len(pointers) and free in (pointers[-len(free) :], pointers[: len(free)]):
        return free
    if (
        pointers
        and free
        and _OUTPUT_NAME.match(free[0].name)
        and not _OUTPUT_NAME.match(free[-1].name)
    ):
        return free[:1]
    return free[-1:] or pointers[-1:]


def describe_start(kernel: Kernel) -> str:
    """Every tensor gets the same dimensions, for the user to mend."""
    parameters, is_ptx = parameters_of(kernel), source_of(kernel).is_ptx
    if is_ptx and not any(parameter.is_pointer for parameter in parameters):
        parameters = [p._replace(is_pointer=p.dtype == np.int64) for p in parameters]
    pointers = [parameter for parameter in parameters if parameter.is_pointer]
    numbers = [parameter for parameter in parameters if not parameter.is_pointer]
    sizes = [number for number in numbers if number.dtype and number.dtype.kind in "iu"]
    shape = ": f32" * is_ptx + f"[{', '.join(size.name.upper() for size in sizes) or 'N'}]"
    is_split = any(pointer.is_const for pointer in pointers)
    outputs = [p for p in pointers if not p.is_const] * is_split or outputs_among(pointers)
    inputs = [pointer.name + shape for pointer in pointers if pointer not in outputs]
    inputs += [number.name for number in numbers if number not in sizes]
    results = [output.name + shape for output in outputs]
    if len(inputs) == len(numbers) - len(sizes):  # so it works in place
        inputs, results = [*results, *inputs], [output.name for output in outputs]
    signature = f"{', '.join(inputs)} -> {', '.join(results)}"
    grid = f"cdiv({sizes[0].name.upper() if sizes else 'N'}, 256)"
    flags = f'--signature "{signature}" --grid "{grid}" --block 256'
    return f"Start from this line, and mend its {'dtypes and ' * is_ptx}shapes:\n  {flags}"


def not_of_a_plain_form(kernel: Kernel) -> UsageError:
    return UsageError(
        f"{kernel.name} is not of the form kernel(inputs..., out, n) or kernel(inputs..., out, "
        "rows, cols), so it needs a signature, or a launcher for gpuops.check. "
        + describe_start(kernel)
    )
