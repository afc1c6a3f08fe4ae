"""A module of functions named after operators, and the cases that they can be given."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, first_few
from gpuops.jobs.selection import import_target
from gpuops.jobs.settings import Settings
from gpuops.jobs.using.function_run import FunctionRun, libraries_on, require_library
from gpuops.numerics.dtypes import is_float8
from gpuops.opdef.operator import Operator
from gpuops.validation.case import Case
from gpuops.validation.case_run import Evidence
from gpuops.validation.cases import cases_for
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import Tier

_NAMED = 8  # operators, in a message


class Implementation:
    """Raises UsageError if it has none of the `wanted` operators, or lacks one that is named."""

    def __init__(self, settings: Settings, wanted: Sequence[Operator]) -> None:
        assert settings.using
        self._target, self._arrays = settings.using, settings.array_library
        device = get_device(settings.device)
        require_library(self._arrays, device)
        sys.path += [str(Path(folder).resolve()) for folder in (".", settings.project)]
        with libraries_on(device):  # a module may ask for its GPU as it is imported
            self._module = import_target(self._target)
            self._matched = {op.name for op in wanted if _has_function(self._module, op.name)}

        lacking = [operator.name for operator in wanted if operator.name not in self._matched]
        if named := [name for name in lacking if name in settings.operator]:
            raise UsageError(f"{self._target} has no function named {_some(named)}")
        if not self._matched:
            raise UsageError(
                f"no operator matches a function of {self._target}: it needs one named after "
                f"an operator, such as {_some(lacking)}"
            )
        self._lacking = [] if settings.case or settings.last_failed else lacking
        self._left_out: set[str] = set()
        self._is_on_host = self._arrays == "numpy" and not device.is_cpu

    def cases_for(self, operator: Operator, tier: Tier) -> list[Case]:
        """A function may have other code for each dtype, so the full tier shares nothing out."""
        if operator.name not in self._matched:
            return []
        tier = tier._replace(shares_out=False) if tier.is_full else tier
        cases = [case for case in cases_for(operator, tier) if not case.index_bits]
        reasons = [_obstacle(case, self._arrays) for case in cases]
        self._left_out.update(filter(None, reasons))
        return [case for case, reason in zip(cases, reasons, strict=True) if not reason]

    def warnings(self, tier: Tier) -> Iterator[str]:
        """About the cases that were asked for so far."""
        if self._lacking:
            yield f"{self._target} has no function for {_some(self._lacking)}"
        if self._left_out:
            yield f"not checked: {'; '.join(sorted(self._left_out))}"
        if not tier.is_full:
            yield "each dtype gets a share of the shapes and layouts; --tier full gives it all"
        if self._is_on_host:
            yield "NumPy's arrays are on the host: only what a function launched ran on the GPU"

    def run_case(self, case: Case, device: Device, seed: int) -> Evidence:
        return run_case(case, device, seed, partial(FunctionRun, self._module, self._arrays))


def _has_function(module: Any, name: str) -> bool:
    """`__all__` keeps out a helper that has an operator's name."""
    found = getattr(module, name, None) if name in vars(module).get("__all__", [name]) else None
    return callable(found) and not isinstance(found, type)


def _obstacle(case: Case, arrays: str) -> str | None:
    """Why no function can be given this case."""
    if case.gradient_of:
        return "gradients"
    if case.in_place or case.laid_out == "out":
        return "the output's layouts and writing in place, since a function makes its own output"
    if arrays == "torch" and case.layout == "reversed":
        return "negative strides, which PyTorch lacks"
    if arrays == "cupy" and any(is_float8(x.dtype) for x in (*case.specs, *case.output_specs)):
        return "float8, which CuPy lacks"
    return None


def _some(names: Sequence[str]) -> str:
    return first_few(names, _NAMED)
