"""`gpuops check`."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from gpuops.cli.heading import describe_run
from gpuops.cli.status import Status
from gpuops.core.kernel import Kernel
from gpuops.core.parameters import declared_parameters
from gpuops.devices.discovery import get_device
from gpuops.errors import CompileError, UsageError, suggestion
from gpuops.numerics.dtypes import DType, as_dtype
from gpuops.pytest_plugin.settings import parse_seed
from gpuops.reporting.terminal import plain_console
from gpuops.suite.selection import import_file
from gpuops.validation.checking.check import check

_SIGNATURES = "kernel(inputs..., out, n) or kernel(inputs..., out, rows, cols)"


def check_file(
    path: Path,
    reference_name: str,
    kernel_name: str | None,
    options: Sequence[str],
    dtype_names: Sequence[str],
    threads: int,
    domain: str | None,
    device_name: str | None,
    seed_text: str,
    **contract: Any,
) -> Status:
    seed, device = parse_seed(seed_text), get_device(device_name)
    bounds, reference = domain and _parse_domain(domain), _find_reference(reference_name)
    try:
        kernel = Kernel.from_file(path, kernel_name, options)
        inputs, outputs, extents = _read_signature(kernel, dtype_names)
    except CompileError as error:
        if "does not compile" not in str(error):  # it has no such kernel
            raise
        print(f"error: {error}", file=sys.stderr)
        return Status.WRONG

    def launch(*tensors: Any) -> None:
        shape = tensors[0].shape
        sizes = [dtype.type(extent) for dtype, extent in zip(extents, shape, strict=True)]
        if blocks := shape[0] if len(shape) == 2 else -(-shape[0] // threads):
            kernel((blocks,), (threads,), (*tensors, *sizes))

    shapes = "flat" if len(extents) == 1 else "rows"
    report = check(
        launch,
        reference,
        inputs,
        shapes,
        output=outputs,
        domain=bounds,
        device=device,
        seed=seed,
        **contract,
    )
    console = plain_console()
    console.print(describe_run(device), style="bold")
    signature = f"{', '.join(map(str, inputs))} -> {', '.join(map(str, outputs))}"
    console.print(f"{kernel.name} in {path}: {signature}, {shapes}\n", style="bold")
    for line in str(report).splitlines():
        style = {"FAILED": "bold red", "WARNING": "bold yellow"}.get(line.partition(" ")[0])
        console.print(line, style=style)
    return Status.PASSED if report.ok else Status.WRONG


def _parse_domain(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"the domain is LOW,HIGH, such as 0,1, not {text!r}") from None
    return low, high


def _find_reference(name: str) -> Callable[..., Any]:
    place, _, attribute = name.rpartition(":")
    if not (place and attribute):
        raise UsageError(f"the reference is MODULE:FUNCTION, such as numpy:add, not {name!r}")
    sys.path.append(str(Path.cwd()))  # as `python -m gpuops` has it, and the script does not
    try:
        found: Any = import_file(Path(place)) if place.endswith(".py") else import_module(place)
    except Exception as error:
        raise UsageError(f"cannot load {place}: {type(error).__name__}: {error}") from error
    for part in attribute.split("."):
        if not hasattr(found, part):
            known = [each for each in dir(found) if not each.startswith("_")]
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
    count = next((i for i, each in enumerate(declared) if not each.is_pointer), len(declared))
    pointers, scalars = declared[:count], declared[count:]
    extents = [e.dtype for e in scalars if not e.is_pointer and e.dtype and e.dtype.kind in "iu"]
    if count < 2 or len(extents) != len(scalars) or len(extents) not in (1, 2):
        raise UsageError(
            f"{kernel.name} is not of the form {_SIGNATURES}; write a launcher for gpuops.check"
        )
    # Where const sets the inputs apart, every pointer after them is an output.
    constant = [each.is_const for each in pointers]
    split = sum(constant) if constant == sorted(constant, reverse=True) else 0
    split = split if 0 < split < count else count - 1

    given = list(map(as_dtype, dtype_names))
    if len(given) not in (0, 1, count):
        raise UsageError(f"give --dtype once, or once for each of the {count} pointers")
    dtypes = given * (count // len(given)) if given else [each.dtype for each in pointers]
    known = [each for each in dtypes if each is not None]
    if len(known) < count:
        raise UsageError(f"the types of {kernel.name}'s pointers name no dtype; give --dtype")
    return known[:split], known[split:], extents
