"""How each generation of tensor cores adds its products.

A block takes the accumulator and some exact products. With E the largest of their exponents, it
cuts each towards zero to a multiple of 2^(E - F), adds them exactly, and rounds once: towards zero
to float32, or to nearest to float16. A longer product chains blocks in the order of k.

The figures are those of Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores".
"""

from typing import NamedTuple

HOPPER = 90
FLOAT8_TYPES = ("e4m3", "e5m2")


class BlockRule(NamedTuple):
    products: int  # in one block
    aligned_bits: int  # F
    least_exponent: int  # of E
    kept_bits: int  # of the result's fraction
    # Hopper has no 8-bit unit for `mma`. It widens to float16, starts a block from zero with the
    # first two products of each four, chains one with the rest, and then adds C to nearest.
    is_widened: bool = False


def block_rule(
    capability: int, inputs: str, accumulator: str = "f32", k: int = 32, opcode: str = "mma"
) -> BlockRule:
    """For an instruction of depth `k`, with types by their names in PTX."""
    is_hopper, is_half = capability >= HOPPER, accumulator == "f16"
    least_exponent, kept_bits = (-20 if is_half else -132) - is_hopper, 10 if is_half else 23
    if inputs in FLOAT8_TYPES and is_hopper and opcode != "wgmma":
        return BlockRule(k // 2, 25, least_exponent, kept_bits, is_widened=True)
    if inputs in FLOAT8_TYPES:
        return BlockRule(32 if opcode == "wgmma" else 16, 13, least_exponent, min(kept_bits, 13))
    products = 16 if is_hopper else 8
    if inputs == "tf32":
        products = 4 if opcode == "wmma" else products // 2
    return BlockRule(min(products, k), 24 + is_hopper, least_exponent, kept_bits)
