"""The cases of `gpuops crosscheck tensor-cores`: one instruction, on one kind of data."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuops.devices.protocol import Device
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, DType
from gpuops.validation.crosscheck.matrices import probes
from gpuops.validation.crosscheck.matrices.data import FLOAT_DTYPES, draw_operands, kinds_of_data
from gpuops.validation.crosscheck.matrices.mnemonics import MOVEMENTS, PRODUCTS

NAME = "tensor-cores"  # which no operator can have
_THREADS = 512


class MatrixCase(NamedTuple):
    mnemonic: str
    data: str

    @property
    def is_product(self) -> bool:
        return self.mnemonic in PRODUCTS

    @property
    def dtype(self) -> DType:
        """That of the inputs, or the narrowest that holds them."""
        type = probes.product_form(self.mnemonic).a.type if self.is_product else "f16"
        return FLOAT_DTYPES.get(type, np.dtype("i1" if type.startswith("s") else "u1"))

    @property
    def id(self) -> str:
        return f"{NAME}/{self.dtype}/{self.mnemonic.replace('.sync.aligned', '')}/{self.data}"

    def draw(self, seed: int) -> list[Array]:
        rng = generator(seed, self.id)
        if self.is_product:
            form = probes.product_form(self.mnemonic)
            return draw_operands(form, self.data, rng, _THREADS // form.d.lanes)
        return [rng.integers(0, 1 << 16, (32, 8)), rng.permutation(32)]

    def run(self, device: Device, inputs: list[Array]) -> Array:
        run = probes.multiply if self.is_product else probes.move
        return run(self.mnemonic, device, *inputs)


@cache
def matrix_cases() -> dict[str, MatrixCase]:
    cases = [
        MatrixCase(mnemonic, kind)
        for mnemonic in PRODUCTS
        for kind in kinds_of_data(probes.product_form(mnemonic))
    ]
    cases += [MatrixCase(mnemonic, "bits") for mnemonic in MOVEMENTS]
    return {case.id: case for case in cases}
