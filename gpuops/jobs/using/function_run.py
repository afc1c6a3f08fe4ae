"""One case in a guarded run, where a function takes the inputs and returns the outputs."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

from gpuops.catalog import REGISTRY
from gpuops.checker.arrays import as_output, handing_out, import_torch, read_returned
from gpuops.core.host_arrays import is_torch_tensor
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import cpu_like, is_cupy_array
from gpuops.devices.protocol import Device
from gpuops.emulator.native.buffers import GlobalBuffer
from gpuops.errors import ValidationError, brief
from gpuops.frontends.patching import front_ends
from gpuops.frontends.session import environment
from gpuops.harness.run import Output, RunResult
from gpuops.harness.scratch import for_launcher
from gpuops.numerics.dtypes import Array
from gpuops.numerics.reference import Expectation
from gpuops.validation.case import Case
from gpuops.validation.case_run import CaseRun


def require_library(arrays: str, device: Device) -> None:
    """Raises DeviceError once, where each case would."""
    if arrays == "torch":
        import_torch()
        from gpuops.frontends.torch.launchers import torch_on

        torch_on(device, is_sampled=False)


@contextmanager
def libraries_on(device: Device) -> Iterator[None]:
    """Whatever arrays a function takes, the kernels that it launches go to this device."""
    with ExitStack() as stack:
        stack.enter_context(environment(GPUOPS_DEVICE=device.name))
        if device.is_cpu:
            stack.enter_context(front_ends(device))
        yield


class FunctionRun(CaseRun):
    def __init__(
        self,
        module: ModuleType,
        arrays: str,
        case: Case,
        hosts: Mapping[str, Array],
        expected: Mapping[str, Expectation],
        device: Device,
        seed: int,
    ) -> None:
        self._module, self._arrays, self._launches_on = module, arrays, device
        is_on_host = arrays == "numpy" and not device.is_cpu
        super().__init__(case, hosts, expected, cpu_like(device) if is_on_host else device, seed)

    def add_outputs(self) -> None:
        """The function makes its own."""

    def execute(self) -> RunResult:
        returned, library = [], None if self._arrays == "numpy" else self._arrays
        with libraries_on(self._launches_on), handing_out(library, self, is_sampled=False):
            result = self.launch(lambda: returned.append(self._call()))
        result.outputs.update(self._read(returned[0]))
        return result

    def _call(self) -> object:
        # Found only now, since the CPU device redirects CuPy's own functions around each call.
        function = getattr(self._module, self.case.operator.name)
        inputs, (keywords, defaults) = list(self._inputs()), self._attributes()
        signature = None
        with suppress(TypeError, ValueError):
            signature = inspect.signature(function)
        if signature is None:  # as for PyTorch's own functions, so only a call can tell
            with suppress(TypeError):
                return self._call_with(function, inputs, keywords | defaults)
            return self._call_with(function, inputs, keywords)
        taken = {name: value for name, value in defaults.items() if _takes(signature, name)}
        return self._call_with(function, inputs, keywords | taken)

    def _call_with(
        self, function: Callable[..., object], inputs: list[object], keywords: dict[str, object]
    ) -> object:
        try:
            with np.errstate(all="ignore"):
                return function(*inputs, **keywords)
        except Exception as error:
            shown = [*map(_describe, inputs), *(f"{k}={v!r}" for k, v in keywords.items())]
            error.add_note(f"in the call {self.case.operator.name}({', '.join(shown)})")
            raise

    def _inputs(self) -> Iterator[object]:
        """As the operator declares them, where the case has a flat row of tensors."""
        hand_out = _as_numpy if self._arrays == "numpy" else for_launcher
        arrays = {name: hand_out(tensor) for name, tensor in self.inputs.items()}
        for declared in REGISTRY.find(self.case.operator.name).inputs:
            if declared.kind == "list":
                names = (f"{declared.name}{position}" for position in itertools.count())
                yield [arrays[name] for name in itertools.takewhile(arrays.__contains__, names)]
            elif declared.kind == "constant":
                yield self.case.op.attrs[declared.name]
            else:
                yield arrays.get(declared.name)

    def _attributes(self) -> tuple[dict[str, object], dict[str, object]]:
        """As the reference gets them. Those at their defaults, which come second, may be spared."""
        case, keywords, defaults = self.case, dict[str, object](), dict[str, object]()
        values = case.operator.attrs_for_reference(case.op.attrs, case.dtype)
        for name, attr in REGISTRY.find(case.operator.name).attrs.items():
            value = values[name]
            if self._arrays == "torch" and isinstance(value, np.dtype):
                from gpuops.frontends.torch.tensors import torch_dtype

                value = torch_dtype(value)
            is_default = not attr.required and case.op.attrs[name] == attr.default
            (defaults if is_default else keywords)[name] = value
        return keywords, defaults

    def _read(self, returned: object) -> Iterator[tuple[str, Output]]:
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) != len(self.expected):
            raise ValidationError(
                f"the function returned {len(results)} result(s), and should return "
                f"{len(self.expected)}"
            )
        for (name, expectation), result in zip(self.expected.items(), results, strict=True):
            # By name, since a result may have a dtype that no Tensor can.
            if (found := _describe(result)) != (wanted := _describe(expectation.values)):
                raise ValidationError(f"the function returned {found} for {name}, not {wanted}")
            yield name, read_returned(result) or as_output(np.asarray(result, order="C"))


def _as_numpy(tensor: Tensor) -> Array:
    """On the tensor's own memory, so that a change to it or to its guard bands shows."""
    assert isinstance(tensor._memory, GlobalBuffer)
    return tensor._view(tensor._memory.bytes, 0)


def _takes(signature: inspect.Signature, keyword: str) -> bool:
    try:
        signature.bind_partial(**{keyword: None})
    except TypeError:
        return False
    return True


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    is_array = isinstance(value, np.ndarray | np.generic | Tensor)
    if is_array or is_torch_tensor(value) or is_cupy_array(value):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return brief(value)
