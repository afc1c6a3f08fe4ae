"""What kernels built from this package's CUDA files have in common."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from gpuops.core.kernel import Kernel
from gpuops.numerics.dtypes import ALL_DTYPES, FLOAT8S, DType

CUDA_FOLDER = Path(__file__).parent / "cuda"

# Without FMA contraction both devices round alike. Kernels write `fma` where they want it.
# `--minimal` leaves out textures and the device runtime, and with them a tenth of the compile time.
_OPTIONS = ("--fmad=false", "--minimal")

_C_FLOATS = ("__half", "__nv_bfloat16", "float", "double")
_C_SIGNED = ("signed char", "short", "int", "long long")
_C_UNSIGNED = ("unsigned char", "unsigned short", "unsigned int", "unsigned long long")
_C_TYPES = dict(zip(ALL_DTYPES, (*_C_FLOATS, *_C_SIGNED, *_C_UNSIGNED, "bool"), strict=True))
_C_TYPES |= {dtype: f"gpuops::{dtype.name}" for dtype in FLOAT8S}
# Each doubles the time of a compile, so only the kernels that need one include it.
_HEADERS = {"float16": "cuda_fp16.h", "bfloat16": "cuda_bf16.h"}
_HEADERS |= {dtype.name: "float8.cuh" for dtype in FLOAT8S}


def c_type(dtype: DType) -> str:
    return _C_TYPES[dtype]


@cache
def _template(path: Path) -> Template:
    return Template(path.read_text(encoding="utf-8"))


def instantiate(
    template: Path, name: str, preamble: str | Path = "", uses: Iterable[DType] = (), **fields: Any
) -> Kernel:
    """Fills a `.cu` file's `$name`, `$includes`, `$preamble` and other fields.

    A dtype becomes its C type, and its header is included. So are those of `uses`.
    """
    types = {field: value for field, value in fields.items() if isinstance(value, np.dtype)}
    fields |= {field: c_type(dtype) for field, dtype in types.items()}
    names = {dtype.name for dtype in (*types.values(), *uses)}
    headers = sorted({_HEADERS[dtype] for dtype in names & _HEADERS.keys()})
    includes = "\n".join(f"#include <{header}>" for header in headers)
    folders = [CUDA_FOLDER, template.parent]
    if isinstance(preamble, Path):
        folders.append(preamble.parent)
        preamble = f'#include "{preamble.name}"'
    source = _template(template).substitute(fields, name=name, includes=includes, preamble=preamble)
    options = (*_OPTIONS, *(f"-I{folder}" for folder in dict.fromkeys(folders)))
    return Kernel(source, name, options, filename=template.name)
