"""A kernel's parameter types, from the compiler, which sees through typedefs and macros."""

import re
from typing import NamedTuple

import numpy as np

from gpuops.compiler.names import kernel_name
from gpuops.compiler.program import Source
from gpuops.core.kernel import Kernel, inspect_source, source_of
from gpuops.errors import CompileError, NoSuchKernel
from gpuops.numerics.dtypes import BFLOAT16, E4M3, E5M2, DType

_PROBE = "gpuops/parameters.h"
_NOT_NUMPYS = {"E": BFLOAT16, "4": E4M3, "5": E5M2, "V": None}
_CODES = re.compile(r"gpuops_parameter_codes\[\d+\] = \{([^}]*)\}")


class Declared(NamedTuple):
    dtype: DType | None  # of the value, or of what it points to; None for a struct or a vector
    is_pointer: bool
    is_const: bool  # it points to const


def declared_parameters(kernel: Kernel) -> list[Declared]:
    described = _described(kernel)
    return described[: len(described) // 2]


def lane_dtypes(kernel: Kernel) -> list[DType | None]:
    """For each parameter that points to a vector such as float4, the dtype of a lane."""
    described = _described(kernel)
    return [lane.dtype for lane in described[len(described) // 2 :]]


def _described(kernel: Kernel) -> list[Declared]:
    """PTX knows only sizes, so this compiles the source once more, with a question at its end."""
    source = source_of(kernel)
    found = kernel_name(inspect_source(source).entry(kernel.name))
    name = source.expressions[0] if source.expressions else found.name
    overloaded = kernel.name.endswith(")")
    pointer = f"(void (*){found.parameters})nullptr" if overloaded else f"&{name}"
    question = (
        "\n\n__device__ auto gpuops_parameter_codes = "
        f"gpuops_parameters::describe(decltype({pointer})());\n"
    )
    # The header comes first, out of reach of the source's macros.
    options = (f"--pre-include={_PROBE}", *source.options)
    try:
        wanted = (name, "gpuops_parameter_codes")
        ptx = inspect_source(Source(source.text + question, options, source.name, (), wanted)).ptx
    except CompileError as error:
        raise NoSuchKernel(
            f"the parameters of kernel {kernel.name!r} cannot be read. If it is in a namespace, "
            "name that too"
        ) from error
    (listed,) = _CODES.findall(ptx)
    codes = np.array(listed.split(","), np.uint8).reshape(-1, 4)[:-1].tolist()
    return [
        Declared(_dtype(chr(kind), size), bool(is_pointer), bool(is_const))
        for kind, size, is_const, is_pointer in codes
    ]


def _dtype(kind: str, size: int) -> DType | None:
    return _NOT_NUMPYS[kind] if kind in _NOT_NUMPYS else np.dtype(f"{kind}{size}")
