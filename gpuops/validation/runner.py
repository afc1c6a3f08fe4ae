"""Runs one case: seeded inputs, the reference, the kernel, and every rule of comparison."""

import math

import numpy as np

from gpuops.core import walk
from gpuops.core.op import Op
from gpuops.core.plan import Plan
from gpuops.core.reference import expectations
from gpuops.devices.protocol import Device
from gpuops.errors import ValidationError
from gpuops.numerics.distributions import generator, specials
from gpuops.numerics.dtypes import Array
from gpuops.validation.cases import Case
from gpuops.validation.compare import Worst, compare
from gpuops.validation.guarded import GuardedTensor, poison
from gpuops.validation.layouts import as_stored


def draw_inputs(case: Case, seed: int) -> dict[str, Array]:
    """Each depends on the seed, the case's id and its own position, and on nothing else."""
    inputs = {}
    for position, declared in enumerate(case.operator.inputs):
        if case.data.distributions:
            rng = generator(seed, case.id, position)
            shape, dtype = case.shapes[position], case.dtypes[position]
            values = case.data.distributions[position].sample(shape, dtype, rng)
        else:
            values = _special_combinations(case, position, seed)
        inputs[declared.name] = as_stored(values, case.layout_of(declared.name))
    return inputs


def _special_combinations(case: Case, position: int, seed: int) -> Array:
    """Element i of the inputs spells the i-th combination, digit by digit, in shuffled order."""
    tables, shape = [specials(each) for each in case.dtypes], case.shapes[position]
    count, size = math.prod(each.size for each in tables), math.prod(shape)
    if size < count:
        digits = generator(seed, case.id, position).integers(0, tables[position].size, size)
    else:
        numbers = generator(seed, case.id).permutation(size)  # the same for every input
        place_value = math.prod(each.size for each in tables[:position])
        digits = numbers // place_value % tables[position].size
    return np.asarray(tables[position][digits].reshape(shape))


class Trial:
    """A case that is ready to run: its tensors are on the device and its plan is configured."""

    def __init__(self, case: Case, device: Device, seed: int) -> None:
        self._case, op = case, Op(case.operator, dict(case.attrs))
        self._hosts = draw_inputs(case, seed)
        self._expected = expectations(case.operator, op.attrs, list(self._hosts.values()))
        rng = generator(seed, case.id, "guards")

        self._inputs = {
            name: GuardedTensor(values, layout=case.layout_of(name), device=device, rng=rng)
            for name, values in self._hosts.items()
        }
        self._outputs = {}
        for position, (values, *_) in enumerate(self._expected):
            name = f"out{position}" if len(self._expected) > 1 else "out"
            if case.in_place and position == 0:
                self._outputs[name] = self._inputs[case.in_place]
            else:
                self._outputs[name] = GuardedTensor(
                    poison(values.shape, values.dtype, values),
                    layout=case.layout_of("out"),
                    device=device,
                    rng=rng,
                    is_poison=True,
                )
        with walk.force(index_bits=case.index_bits):
            self.plan: Plan = op.configure(*self._inputs.values(), out=list(self._outputs.values()))

    def run(self) -> Worst | None:
        """Raises ValidationError, or returns the element that came nearest to its limit."""
        self.plan.run()
        problems, worst = [], []
        for (name, output), expected in zip(self._outputs.items(), self._expected, strict=True):
            comparison = compare(output.get(), expected, output.poison)
            if not comparison.ok:
                problems.append(
                    comparison.explain(name, self._hosts, self._case.operator.inputs_at)
                )
            if comparison.worst:
                worst.append(comparison.worst)
        names = {tensor: name for name, tensor in [*self._outputs.items(), *self._inputs.items()]}
        for tensor, name in names.items():
            problems += tensor.damage(name)
        if problems:
            raise ValidationError("\n".join(problems))
        return max(worst, default=None)
