"""How a launcher gets its arguments, and gives its outputs."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gpuops.checker.arrays import as_output, read_returned
from gpuops.checker.options import CheckOptions
from gpuops.checker.scenario import Scenario
from gpuops.core.tensor import Tensor
from gpuops.errors import UsageError, brief
from gpuops.harness.run import GuardedRun, Output
from gpuops.harness.scratch import for_launcher
from gpuops.harness.shapes import Point
from gpuops.numerics.dtypes import TENSOR_DTYPES, Array, as_scalar


class NamedLauncher(ABC):
    """Takes the operands and the dimensions by name, as a launch from the shell needs them."""

    @abstractmethod
    def __call__(self, operands: Mapping[str, Any], point: Point) -> None: ...


def call_launcher(
    launcher: Callable[..., object], options: CheckOptions, run: GuardedRun, scenario: Scenario
) -> object:
    return bind_launcher(launcher, options, run.inputs, run.outputs, scenario)()


def bind_launcher(
    launcher: Callable[..., object],
    options: CheckOptions,
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    scenario: Scenario,
) -> Callable[[], object]:
    """An updated input is passed once. With no signature, a launcher may take it again."""
    given = {
        name: for_launcher(inputs[name]) if name in inputs else _scalar(values, options)
        for name, values in zip(options.names, scenario.inputs, strict=True)
    }
    results = {name: for_launcher(tensor) for name, tensor in outputs.items()}
    if isinstance(launcher, NamedLauncher):
        return lambda: launcher(given | results, scenario.point)
    arguments, updated = [*given.values(), *results.values()], len(options.updates)
    if options.sized:
        arguments = list((given | results).values())
    elif updated and _takes(launcher, len(arguments) - updated):
        del arguments[len(given) : len(given) + updated]
    return lambda: launcher(*arguments)


def _scalar(values: Array, options: CheckOptions) -> object:
    return values.item() if options.arrays else as_scalar(values)


def returns_its_outputs(launcher: Callable[..., object], options: CheckOptions) -> bool:
    """With a signature, one whose required positional parameters are just the inputs does."""
    if not options.sized or isinstance(launcher, NamedLauncher):
        return False
    try:
        parameters = inspect.signature(launcher).parameters.values()
    except ValueError:  # it has no signature to read
        return False
    required = [p for p in parameters if p.kind < p.VAR_POSITIONAL and p.default is p.empty]
    takes_any = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters)
    has_new_outputs = len(options.updates) < len(options.sized.signature.outputs)
    return has_new_outputs and len(required) == len(options.dtypes) and not takes_any


def returned_outputs(
    returned: object, options: CheckOptions, point: Point
) -> Iterator[tuple[str, Output]]:
    """Those that are updated in place may be left out, and are read from their own memory."""
    assert options.sized
    outputs = options.sized.signature.outputs
    new = [output for position, output in enumerate(outputs) if position not in options.updates]
    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if returned is None or len(results) not in (len(new), len(outputs)):
        raise UsageError(
            f"the launcher takes only the inputs, so it must return "
            f"{' and '.join(output.name for output in new)}, not {brief(returned)}"
        )
    for output, result in zip(new if len(results) == len(new) else outputs, results, strict=True):
        if output in new:
            found, shape = _read(result, output.name), output.shape(point)
            values = found.values
            if (values.shape, values.dtype) != (shape, output.dtype):
                raise UsageError(
                    f"the launcher returned {values.dtype} {values.shape} for {output}, "
                    f"which should be {output.dtype} {shape}"
                )
            yield output.name, found


def _read(result: Any, name: str) -> Output:
    if isinstance(result, np.ndarray | np.generic):
        values = np.asarray(result, order="C")
        return as_output(values) if values.dtype in TENSOR_DTYPES else Output(values, values, None)
    if (found := read_returned(result)) is None:
        raise UsageError(f"the launcher returned {brief(result)} for {name}, which is no array")
    return found


def _takes(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # it has no signature to read
        pass
    return True
