"""Which cards have the tensor cores of mma.cuh, and how much of a sum those can lose."""

import numpy as np

from gpuops.core.geometry import ceil_divide
from gpuops.emulator.targets import A100
from gpuops.emulator.tensor_cores.arithmetic import block_rule
from gpuops.numerics.dtypes import Array, DType, float_info


def has_tensor_cores(capability: int) -> bool:
    """Volta's and Turing's do not count: they lack bfloat16, m16n8k16 and `cp.async`."""
    return capability >= A100.capability


def mma_roundoffs(
    products: int, capability: int = A100.capability, inputs: str = "f16", span: int = 0
) -> float:
    """What `mma` may lose of a sum of products in a row, in roundoffs of its terms' sizes.

    A block of N products and the accumulator cuts all but the largest of them, each by under 2^-F
    of that one, and then its sum by under 2^-23. So there is a cut for each product, and one for
    each block. All are towards zero, so no partial sum outgrows the sizes, and they simply add up.
    The sizes must be those of `as_aligned`. No card loses more than an A100, the default. Zeros
    among the products may spread them over a longer `span`, and so over more blocks.
    """
    rule = block_rule(capability, inputs)
    blocks = min(ceil_divide(max(products, span), rule.products), products)
    return products * 2.0 ** (24 - rule.aligned_bits) + blocks * 2.0 ** (24 - rule.kept_bits)


def as_aligned(factor: Array, dtype: DType) -> Array:
    """A factor's sizes to a tensor core, which aligns a subnormal as it does the least normal."""
    least = float(float_info(dtype).smallest_normal)
    return np.where(factor == 0, 0, np.maximum(np.abs(factor), least))
