"""A user's kernel and reference, as `gpuops check` and `gpuops bench` take them."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from gpuops.checker.arrays import as_reference
from gpuops.core.kernel import Kernel
from gpuops.errors import UsageError, suggestion
from gpuops.jobs.kernels.parameters import (
    KernelParameter,
    describe_start,
    not_of_a_plain_form,
    outputs_among,
    parameters_of,
)
from gpuops.jobs.kernels.signature_launcher import LaunchFlags, SignatureLauncher
from gpuops.jobs.selection import import_target
from gpuops.numerics.dtypes import DType, as_dtype, is_float


class PlainLauncher:
    """Gives each element a thread, or each row a block."""

    def __init__(self, kernel: Kernel, dtype_names: Sequence[str], threads: int) -> None:
        self.kernel, self._threads, self._parameters = kernel, threads, parameters_of(kernel)
        pointers = [parameter for parameter in self._parameters if parameter.is_pointer]
        numbers = [parameter for parameter in self._parameters if not parameter.is_pointer]
        self._extents = {n.name: n.dtype for n in numbers if n.dtype and n.dtype.kind in "iu"}
        if len(pointers) < 2 or len(self._extents) != len(numbers) or len(numbers) not in (1, 2):
            raise not_of_a_plain_form(kernel)
        dtypes = dict(zip(pointers, _dtypes(kernel, pointers, dtype_names), strict=True))
        outputs = outputs_among(pointers)
        inputs = [pointer for pointer in pointers if pointer not in outputs]
        self._tensors = [pointer.name for pointer in (*inputs, *outputs)]
        self.inputs, self.outputs = ([dtypes[p] for p in side] for side in (inputs, outputs))
        self.shapes = "flat" if len(numbers) == 1 else "rows"

    def __call__(self, *tensors: Any) -> None:
        shape, given = tensors[0].shape, dict(zip(self._tensors, tensors, strict=True))
        for (name, dtype), extent in zip(self._extents.items(), shape, strict=True):
            given[name] = dtype.type(extent)
        if blocks := shape[0] if len(shape) == 2 else -(-shape[0] // self._threads):
            self.kernel((blocks,), (self._threads,), [given[p.name] for p in self._parameters])

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"{inputs} -> {outputs}, {self.shapes}"


def launcher_of(
    kernel: Kernel, dtype_names: Sequence[str], flags: LaunchFlags
) -> tuple[Callable[..., object], dict[str, Any]]:
    """And the arguments of a check that give its form."""
    if flags.signature is not None:
        if len(dtype_names) > 1:
            raise UsageError("with --signature, dtypes go in it, as in 'x: f16[N]'")
        named = SignatureLauncher(kernel, flags, as_dtype(dtype_names[0]) if dtype_names else None)
        return named, {"signature": named.signature, "where": flags.where}
    if flags != LaunchFlags(threads=flags.threads):
        needy = "--grid, --block, --shared, --arg and --where"
        raise UsageError(f"{needy} need a --signature. {describe_start(kernel)}")
    plain = PlainLauncher(kernel, dtype_names, flags.threads)
    return plain, {"dtypes": plain.inputs, "shapes": plain.shapes, "output": plain.outputs}


def parse_domain(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"the domain is LOW,HIGH, such as 0,1, not {text!r}") from None
    return low, high


def find_reference(name: str, arrays: str | None = None) -> Callable[..., Any]:
    return as_reference(find_function(name, "reference"), arrays)


def split_function(name: str, role: str) -> tuple[str, str]:
    """Into a module or a file, and the name within it."""
    place, _, attribute = name.rpartition(":")
    if not (place and attribute):
        raise UsageError(f"the {role} is MODULE:FUNCTION, such as numpy:add, not {name!r}")
    return place, attribute


def find_function(name: str, role: str) -> Callable[..., Any]:
    place, attribute = split_function(name, role)
    sys.path.append(str(Path.cwd()))  # as `python -m gpuops` has it, and the script does not
    found: Any = import_target(place)
    for part in attribute.split("."):
        if not hasattr(found, part):
            known = [member for member in dir(found) if not member.startswith("_")]
            raise UsageError(f"{place} has no {attribute!r}; {suggestion(part, known)}")
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f"{name} is not a function")
    return cast(Callable[..., Any], found)


def _dtypes(
    kernel: Kernel, pointers: list[KernelParameter], dtype_names: Sequence[str]
) -> list[DType]:
    given, count = list(map(as_dtype, dtype_names)), len(pointers)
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
    return known


def _float_mismatch(
    kernel: Kernel, position: int, pointers: list[KernelParameter], name: str
) -> str:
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
