"""A user's kernel and reference, as `gpuops check` and `gpuops bench` take them."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpuops.cli.status import Status
from gpuops.core.kernel import Kernel
from gpuops.core.parameters import Declared, declared_parameters
from gpuops.errors import CompileError, NoSuchKernel, UsageError, suggestion
from gpuops.jobs.selection import import_target
from gpuops.numerics.dtypes import DType, as_dtype, is_float

_SIGNATURES = "kernel(inputs..., out, n) or kernel(inputs..., out, rows, cols)"


class PlainLauncher:
    """Gives each element a thread, or each row a block."""

    def __init__(self, kernel: Kernel, dtype_names: Sequence[str], threads: int) -> None:
        self.kernel, self._threads = kernel, threads
        self.inputs, self.outputs, self._extents = _read_signature(kernel, dtype_names)
        self.shapes = "flat" if len(self._extents) == 1 else "rows"

    def __call__(self, *tensors: Any) -> None:
        shape = tensors[0].shape
        sizes = [dtype.type(extent) for dtype, extent in zip(self._extents, shape, strict=True)]
        if blocks := shape[0] if len(shape) == 2 else -(-shape[0] // self._threads):
            self.kernel((blocks,), (self._threads,), (*tensors, *sizes))


def report_uncompiled(error: CompileError) -> Status:
    """Source that does not compile is a wrong kernel. A name that it lacks is bad usage."""
    if isinstance(error, NoSuchKernel):
        raise error
    print(f"error: {error}", file=sys.stderr)
    return Status.WRONG


def parse_domain(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"the domain is LOW,HIGH, such as 0,1, not {text!r}") from None
    return low, high


def find_reference(name: str) -> Callable[..., Any]:
    place, _, attribute = name.rpartition(":")
    if not (place and attribute):
        raise UsageError(f"the reference is MODULE:FUNCTION, such as numpy:add, not {name!r}")
    sys.path.append(str(Path.cwd()))  # as `python -m gpuops` has it, and the script does not
    found: Any = import_target(place)
    for part in attribute.split("."):
        if not hasattr(found, part):
            known = [member for member in dir(found) if not member.startswith("_")]
            raise UsageError(f"{place} has no {attribute!r}; {suggestion(part, known)}")
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f"{name} is not a function")
    return found  # type: ignore[no-any-return]


def _read_signature(
    kernel: Kernel, dtype_names: Sequence[str]
) -> tuple[list[DType], list[DType], list[DType]]:
    """The dtypes of the inputs, of the outputs, and of the extents."""
    declared = declared_parameters(kernel)
    count = next((i for i, param in enumerate(declared) if not param.is_pointer), len(declared))
    pointers, scalars = declared[:count], declared[count:]
    by_value = [param.dtype for param in scalars if not param.is_pointer]
    extents = [dtype for dtype in by_value if dtype and dtype.kind in "iu"]
    if count < 2 or len(extents) != len(scalars) or len(extents) not in (1, 2):
        raise UsageError(
            f"{kernel.name} is not of the form {_SIGNATURES}; write a launcher for gpuops.check"
        )
    # Where const sets the inputs apart, every pointer after them is an output.
    constant = [pointer.is_const for pointer in pointers]
    split = sum(constant) if constant == sorted(constant, reverse=True) else 0
    split = split if 0 < split < count else count - 1

    given = list(map(as_dtype, dtype_names))
    if len(given) not in (0, 1, count):
        raise UsageError(f"give --dtype once, or once for each of the {count} pointers")
    dtypes = given * (count // len(given)) if given else [pointer.dtype for pointer in pointers]
    known = [dtype for dtype in dtypes if dtype is not None]
    if len(known) < count:
        raise UsageError(f"the types of {kernel.name}'s pointers name no dtype; give --dtype")
    for position, (pointer, dtype) in enumerate(zip(pointers, known, strict=True)):
        if pointer.dtype and pointer.dtype != dtype and is_float(pointer.dtype) and is_float(dtype):
            name = dtype_names[position % len(dtype_names)]
            raise UsageError(_float_mismatch(kernel, position, pointers, name))
    return known[:split], known[split:], extents


def _float_mismatch(kernel: Kernel, position: int, pointers: Sequence[Declared], name: str) -> str:
    """Only a pointer to a vector, to an integer or to void can hold floats of another type."""
    dtype = as_dtype(name)
    meaning = "" if name == dtype.name else f", which is NumPy's name for {dtype},"
    flags = [f"--dtype {pointer.dtype or 'NAME'}" for pointer in pointers]
    remedy = "give " + (flags[0] if len(set(flags)) == 1 else " ".join(flags))
    if all(pointer.dtype for pointer in pointers):
        remedy += ", or leave --dtype out"
    return (
        f"--dtype {name}{meaning} does not fit parameter {position + 1} of {kernel.name}, "
        f"a pointer to {pointers[position].dtype}; {remedy}"
    )
