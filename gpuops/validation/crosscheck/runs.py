"""One case's inputs, and what any device makes of them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuops.compiler.cache import fingerprint
from gpuops.core.kernel import BoundKernel, recording
from gpuops.core.tensor import Tensor
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.emulator.options import Pass
from gpuops.emulator.targets import A100, ADA, H100
from gpuops.errors import KernelFault
from gpuops.numerics.dtypes import Array, bits, is_float, widen
from gpuops.validation.case import Case
from gpuops.validation.case_run import CaseRun
from gpuops.validation.crosscheck.implementation_defined import Perturbation, traits_of
from gpuops.validation.gradients import set_up_gradient
from gpuops.validation.runner import set_up

DIGEST_LENGTH = 16

# Code that refines an estimate may shrug off a large error, and still round a tie by its last bit.
_PERTURBATIONS = [
    Perturbation(upward, slightly) for slightly in (False, True) for upward in (True, False)
]


def cpu_like(gpu: Device) -> str:
    """The name of the CPU device whose PTX and tensor cores are nearest to the GPU's."""
    older = [
        target for target in (ADA, A100) if target.capability <= gpu.capability < H100.capability
    ]
    return f"cpu:{older[0].name}" if older else "cpu"


class Results(NamedTuple):
    outputs: list[Array]
    damage: list[str]  # to guard bands and inputs
    kernels: list[BoundKernel]

    @property
    def launches(self) -> list[object]:
        return [(kernel.name, kernel.grid, kernel.block, kernel.shared) for kernel in self.kernels]


class CpuRun:
    """Runs the case on the CPU device, and can run the very same inputs on another."""

    def __init__(self, case: Case, seed: int, cpu: str = "cpu") -> None:
        self.case, self._seed, self._cpu = case, seed, get_device(cpu)
        prepare = set_up_gradient if case.gradient_of else set_up
        run = prepare(case, case.draw(seed), self._cpu, seed)
        self.inputs = {name: tensor.start for name, tensor in run.inputs.items()}
        self.expected = run.expected
        self.poisons = [tensor.poison for tensor in run.outputs.values()]
        self.results = self._run(run)
        self.traits = [traits_of(k.module.program, k.name) for k in self.results.kernels]

    def again_on(self, device: Device, *passes: Pass) -> Results:
        return self._run(CaseRun(self.case, self.inputs, self.expected, device, self._seed), passes)

    def _run(self, run: CaseRun, passes: tuple[Pass, ...] = ()) -> Results:
        with recording() as kernels:
            outputs, damage, _ = run.launch(run.run_plan, sanitize=False, passes=passes)
        values = [output.values for output in outputs.values()]
        return Results(values, [found.message for found in damage], kernels)

    @cached_property
    def key(self) -> str:
        """Changes with the code that ran, its arguments and its inputs."""
        arguments = [argument for kernel in self.results.kernels for argument in kernel.arguments]
        layouts = [(output.shape, output.dtype.name) for output in self.results.outputs]
        parts: list[str | bytes] = [repr([self.results.launches, layouts])]
        parts += [kernel.digest for kernel in self.traits]
        parts += [repr(x.strides) if isinstance(x, Tensor) else x.tobytes() for x in arguments]
        parts += [x.tobytes() for x in self.inputs.values()]
        return fingerprint(parts)[:DIGEST_LENGTH]

    @cached_property
    def inexact(self) -> set[str]:
        """What in its PTX lets a GPU give other values."""
        found = {
            f"fused {mnemonic}" if mnemonic.startswith("mul") else mnemonic
            for kernel in self.traits
            for mnemonic in kernel.inexact
        }
        return found | ({"order of atomics"} if self._has_no_order else set())

    @property
    def _has_no_order(self) -> bool:
        has_atomics = any(kernel.has_atomics for kernel in self.traits)
        return has_atomics and not self.case.operator.deterministic

    def dependent(self, output: int, among: Array) -> Array:
        """Those of the output's elements, in a flat mask, that move under a perturbation."""
        if self._has_no_order:
            return among
        ours, moved = self.results.outputs[output].reshape(-1), np.zeros_like(among)
        for perturbation in _PERTURBATIONS if self.inexact else ():
            if np.array_equal(moved, among):
                break
            try:
                other = self.again_on(self._cpu, perturbation).outputs[output].reshape(-1)
            except KernelFault:  # one of them steers a loop or an address, so it may reach anything
                return among
            moved |= among & (bits(ours) != bits(other)) & ~(is_nan(ours) & is_nan(other))
        return moved


def is_nan(values: Array) -> Array:
    return np.isnan(widen(values)) if is_float(values.dtype) else np.zeros(values.shape, bool)
