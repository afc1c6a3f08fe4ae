"""The one way to run a launcher: place, poison, launch, read back, and look for damage."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuops.ambient import Ambient, shared_with_other_threads
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Device
from gpuops.emulator.options import LaunchLog, launching
from gpuops.errors import GpuopsError
from gpuops.harness.guarded import Damage, GuardedTensor, poison
from gpuops.harness.large import Enlarged, LargeTensor
from gpuops.numerics.distributions import Generator, generator
from gpuops.numerics.dtypes import Array, DType, convert

# Another thread's launch counts as the launcher's, so only one launcher may run at a time.
ONE_AT_A_TIME = threading.RLock()

current_run = Ambient["GuardedRun | None"]("guarded run", None)  # while its launcher runs


class Output(NamedTuple):
    values: Array
    start: Array  # what it held before the launch
    poison: Array | None  # the bits of that, if it was poison


class RunResult(NamedTuple):
    outputs: dict[str, Output]
    damage: list[Damage]
    log: LaunchLog  # of the CPU device


class GuardedRun:
    """Add the inputs and the outputs, and then `launch`. Each tensor has a name for messages."""

    def __init__(self, device: Device, guards: Generator | None = None) -> None:
        self.device, self._guards = device, guards or generator(0, "guards")
        self.inputs: dict[str, GuardedTensor | LargeTensor] = {}
        self.outputs: dict[str, GuardedTensor | LargeTensor] = {}
        self.scratch: list[GuardedTensor] = []
        self.hand_out: Callable[[Tensor], Any] | None = None  # makes the launcher's kind of array

    def add_input(
        self, name: str, values: Array, layout: str = "contiguous", large: Enlarged | None = None
    ) -> None:
        self.inputs[name] = self._place(name, values, layout, large, is_poison=False)
        self.inputs[name].may_change = False

    def add_output(
        self,
        name: str,
        like: Array | TensorSpec,
        layout: str = "contiguous",
        large: Enlarged | None = None,
        start: float | None = None,
        unlike: Iterable[Array] = (),
    ) -> None:
        """Without a `start` it is poisoned: far from `like`, if that holds the right answer."""
        shape, expected = like.shape or (), like if isinstance(like, np.ndarray) else None
        if start is None:
            values = poison(shape, like.dtype, expected, unlike)
        else:
            values = np.broadcast_to(convert(start, like.dtype), shape)
        self.outputs[name] = self._place(name, values, layout, large, is_poison=start is None)
        self.outputs[name].may_change = True

    def write_in_place(self, name: str, input_name: str) -> None:
        self.outputs[name] = self.inputs[input_name]
        self.outputs[name].may_change = True

    def add_scratch(self, shape: Shape, dtype: DType) -> GuardedTensor:
        name = f"scratch{len(self.scratch)}"
        self.scratch.append(self._guarded(name, poison(shape, dtype), is_poison=True))
        return self.scratch[-1]

    def _guarded(self, name: str, values: Array, **manner: Any) -> GuardedTensor:
        return GuardedTensor(values, name=name, device=self.device, rng=self._guards, **manner)

    def _place(
        self, name: str, values: Array, layout: str, large: Enlarged | None, is_poison: bool
    ) -> GuardedTensor | LargeTensor:
        if large:
            return LargeTensor(values, large, name, layout, self.device, is_poison)
        return self._guarded(name, values, layout=layout, is_poison=is_poison)

    def launch(
        self, launcher: Callable[[], object], sanitize: bool = True, **options: Any
    ) -> RunResult:
        """Raises the first fault, even one that the launcher caught. Takes `LaunchOptions`."""
        log, self.scratch = options.pop("log", None) or LaunchLog(), []
        with (
            ONE_AT_A_TIME,
            launching(sanitize=sanitize, log=log, **options),
            current_run.set(self),
            shared_with_other_threads(),
        ):
            try:
                launcher()
            except (Exception, SystemExit) as error:
                if not log.error:
                    if not isinstance(error, GpuopsError):
                        self.device.synchronize()  # CuPy's own error may be a fault, as this tells
                    raise
            if log.error:
                raise log.error
            self.device.synchronize()
        return self.read_back(log)

    def read_back(self, log: LaunchLog | None = None) -> RunResult:
        outputs = {
            name: Output(tensor.read_back(), tensor.start, tensor.poison)
            for name, tensor in self.outputs.items()
        }
        return RunResult(outputs, self.damage(), log or LaunchLog())

    def damage(self) -> list[Damage]:
        tensors = dict.fromkeys([*self.inputs.values(), *self.outputs.values(), *self.scratch])
        guarded = (tensor for tensor in tensors if isinstance(tensor, GuardedTensor))
        return [damage for tensor in guarded for damage in tensor.find_damage(tensor.name)]

    def restore_outputs(self) -> None:
        """For a second launch."""
        for tensor in self.outputs.values():
            tensor.restore()


def output_names(count: int) -> list[str]:
    return [f"out{position}" for position in range(count)] if count > 1 else ["out"]
