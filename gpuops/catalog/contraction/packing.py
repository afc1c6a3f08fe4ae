"""Copies of a GEMM's factors, for kernels that load nothing but whole aligned vectors.

A copy costs one pass over a factor, which the GEMM reads many times. In return one main loop serves
every layout.
"""

from pathlib import Path

import numpy as np

from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import Step, in_turn
from gpuops.core.tensor import Tensor
from gpuops.core.views import narrowed
from gpuops.core.walk import VECTOR_BYTES, Operand
from gpuops.engines.elementwise import Formula, as_bits, bind_copy, bind_formula, bind_zeros
from gpuops.numerics.dtypes import DType

_TO_TF32 = Formula("to_tf32", "rounded_to_tf32(x)", ("x",), Path(__file__).with_name("tf32.cuh"))
_WIDEN = Formula("widen", "float(x)", ("x",))


def in_whole_vectors(length: int, dtype: DType) -> int:
    lanes = VECTOR_BYTES // dtype.itemsize
    return ceil_divide(length, lanes) * lanes


class Packer:
    """Collects the copies that must run before a launch."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._scratch: list[Tensor] = []

    def packed(
        self, source: Tensor, *, tf32: bool = False, widens: bool = False, fills: bool = False
    ) -> Tensor:
        """A dense copy with rows of whole vectors, whose ends hold zeros if it `fills` them.

        It may round to `tf32`, or widen to float16.
        """
        (*outer, length), rank = source.shape, source.ndim
        dtype = np.dtype(np.float16) if widens else source.dtype
        copy = Tensor((*outer, in_whole_vectors(length, dtype)), dtype, device=source.device)
        self._scratch.append(copy)
        if not copy.size:
            return copy
        target = narrowed(copy, rank - 1, 0, length)
        if tf32:
            step = bind_formula(_TO_TF32, as_bits(target, rank), [as_bits(source, rank)])
        elif widens:
            output, operand = (Operand.broadcast(tensor, rank) for tensor in (target, source))
            step = bind_formula(_WIDEN, output, [operand])
        else:
            step = bind_copy(source, target)
        self._steps += [bind_zeros(copy), step] if fills and copy.size > target.size else [step]
        return copy

    def then(self, *steps: Step) -> Step:
        return in_turn(*self._steps, *steps, scratch=self._scratch)
