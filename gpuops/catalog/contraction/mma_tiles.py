"""The host's half of the GEMM core on tensor cores: when it runs, and with which tile."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gpuops.core.kernel import Kernel
from gpuops.core.walk import VECTOR_BYTES, index_dtype
from gpuops.engines.cuda_source import c_type, instantiate
from gpuops.engines.tensor_cores import has_tensor_cores
from gpuops.numerics.dtypes import BFLOAT16, DType, unsigned_dtype

MmaInputs = Literal["f16", "bf16", "tf32"]

_WARP = 32


def mma_inputs(dtype: DType, capability: int, tf32: bool) -> MmaInputs | None:
    """What tensor cores multiply for this dtype, or None if FMAs do. float8 is widened."""
    if not has_tensor_cores(capability):
        return None
    if dtype.itemsize <= 2:
        return "bf16" if dtype == BFLOAT16 else "f16"
    return "tf32" if tf32 and dtype == np.float32 else None


def takes_either_major(dtype: DType) -> bool:
    """`ldmatrix` transposes only 16-bit elements. Other factors must be dense along K."""
    return dtype.itemsize == 2


class MmaTile(NamedTuple):
    name: str
    height: int
    width: int
    warp_side: int
    slab_chunks: int  # the 16-byte chunks of K in one stage
    stages: int

    @property
    def threads(self) -> int:
        return _WARP * self.height * self.width // self.warp_side**2

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self.height + self.width) * self.slab_chunks * VECTOR_BYTES

    def kernel(
        self, job: str, dtypes: Sequence[DType], index_bits: int, is_k_major: Sequence[bool]
    ) -> Kernel:
        """Takes the dtypes of the result and the factors, and how the factors lie."""
        _, left, right = dtypes
        majors = ["k" if flag else "mn" for flag in is_k_major]
        if self == SMALL and job == "product" and takes_either_major(left):
            majors = ["either", "either"]  # one compile then serves every small product
        return _kernel(job, self, left, right, index_bits, *majors)


SMALL = MmaTile("small", 64, 64, warp_side=32, slab_chunks=8, stages=3)
# A warp of 64 x 64 issues four `mma` for each `ldmatrix`, and a block of 128 x 256 does 85 flops
# for each byte that it takes from L2. A slab's rows are whole 128-byte lines.
_LARGE = MmaTile("large", 128, 256, warp_side=64, slab_chunks=8, stages=3)
_LARGE_IN_96_KB = _LARGE._replace(slab_chunks=4, stages=4)


def large_mma_tile(max_shared_bytes: int) -> MmaTile:
    return _LARGE if _LARGE.shared_bytes <= max_shared_bytes else _LARGE_IN_96_KB


@cache
def _kernel(
    job: str, tile: MmaTile, left: DType, right: DType, index_bits: int, *majors: str
) -> Kernel:
    factors = "_".join(dict.fromkeys([left.name, right.name]))
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"{job}_{factors}_mma_{'_'.join(dict.fromkeys(majors))}_{tile.name}{index_bits}",
        Path(__file__).with_name(f"{job}.cuh"),
        Left=c_type(left),
        Right=c_type(right),
        T=unsigned_dtype(left),
        Index=index_dtype(index_bits),
        left_major=majors[0],
        right_major=majors[1],
        **{field: value for field, value in tile._asdict().items() if field != "name"},
    )
