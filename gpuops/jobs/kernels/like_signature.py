"""`--like`: an operator's signature, put into the names and dtypes of a kernel's parameters."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from gpuops.checker.like import Likeness
from gpuops.core.kernel import Kernel
from gpuops.errors import UsageError
from gpuops.jobs.kernels.launchers import launcher_of
from gpuops.jobs.kernels.parameters import (
    KernelParameter,
    describe_start,
    outputs_among,
    parameters_of,
)
from gpuops.jobs.kernels.signature_launcher import LaunchFlags
from gpuops.numerics.dtypes import DType, as_dtype, is_float

_ROWS = re.compile(r"row|batch|token", re.IGNORECASE)


def launcher_like(
    like: Likeness, kernel: Kernel, dtype_names: Sequence[str], flags: LaunchFlags
) -> tuple[Callable[..., object], dict[str, Any]]:
    """As `launcher_of`. A signature that is given stands."""
    if flags.signature is None:
        flags = flags._replace(signature=_signature(like, kernel, dtype_names, flags.arguments))
        dtype_names = ()
        if like.operator.name == "matmul" and flags.grid is None:
            raise UsageError(f"a product has no usual grid: give --grid for {flags.signature}")
    launcher, form = launcher_of(kernel, dtype_names, flags)
    return launcher, form | {"where": [*flags.where, *like.conditions(form["signature"])]}


def _signature(
    like: Likeness, kernel: Kernel, dtype_names: Sequence[str], arguments: Sequence[str]
) -> str:
    """Parameters go by the operator's names, and else in order. `--arg` takes one out."""
    taken = {argument.partition("=")[0].strip() for argument in arguments}
    parameters = [parameter for parameter in parameters_of(kernel) if parameter.name not in taken]
    pointers = [parameter for parameter in parameters if parameter.is_pointer]
    numbers = [parameter for parameter in parameters if not parameter.is_pointer]
    scalars = [number.name for number in numbers if number.name in like.operator.attrs]
    extents = [n.name for n in numbers if n.name not in scalars and _is_whole(n.dtype)]

    inputs, outputs = like.operands(["float32"], by_rows=len(extents) > 1)
    written = outputs_among(pointers)
    read = [pointer for pointer in pointers if pointer not in written]
    letters = [letter for letter in "RCMNK" if any(letter in x.axes for x in inputs)]
    if (len(read), len(written)) != (len(inputs), len(outputs)) or len(extents) > len(letters):
        raise UsageError(
            f"the parameters of {kernel.name} do not fit {like}, which is "
            f"{like.signature(['float32'])}. Give the others with --arg, or give a --signature. "
            + describe_start(kernel)
        )
    by_name = {pointer.name.lower(): pointer for pointer in read}
    if by_name.keys() == {operand.name for operand in inputs}:
        read = [by_name[operand.name] for operand in inputs]

    dimensions, dtypes = _dimensions(letters, extents), _dtypes(pointers, dtype_names)

    def entry(pointer: KernelParameter, axes: Sequence[str]) -> str:
        shape = ", ".join(dimensions.get(axis, axis) for axis in axes) or "()"
        return f"{pointer.name}{dtypes.get(pointer, '')}[{shape}]"

    before = [*map(entry, read, (operand.axes for operand in inputs)), *scalars]
    after = map(entry, written, (operand.axes for operand in outputs))
    return f"{', '.join(before)} -> {', '.join(after)}"


def _is_whole(dtype: DType | None) -> bool:
    return dtype is not None and not is_float(dtype)


def _dimensions(letters: Sequence[str], extents: Sequence[str]) -> dict[str, str]:
    """A kernel that is not told of every extent has the first from its grid."""
    names = [extent.upper() for extent in extents]
    if set(names) <= set(letters):
        return {}
    names.sort(key=lambda name: not _ROWS.search(name))
    return dict(zip(letters[::-1], names[::-1], strict=False))


def _dtypes(
    pointers: Sequence[KernelParameter], names: Sequence[str]
) -> dict[KernelParameter, str]:
    """Those that `--dtype` gives, as a signature has them."""
    if len(names) not in (0, 1, len(pointers)):
        raise UsageError(f"give --dtype once, or once for each of the {len(pointers)} pointers")
    given = list(names) * len(pointers) if len(names) == 1 else names
    return {p: f": {as_dtype(name).name}" for p, name in zip(pointers, given, strict=False)}
