"""The orders in which blocks start, and in which a block's warps and a warp's lanes run."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Order = Literal["forward", "reversed"] | int  # a seed, for a shuffled one


class Schedule(NamedTuple):
    blocks: Order = "forward"  # or clusters, whose own blocks are reversed in any other order
    warps: Order = "forward"
    lanes: Order = "forward"


IN_ORDER = Schedule()


def arranged(numbers: range | NDArray[np.uint64], order: Order) -> range | NDArray[np.uint64]:
    if order == "forward":
        return numbers
    if order == "reversed":
        return numbers[::-1] if isinstance(numbers, range) else numbers[::-1].copy()
    shuffled = np.random.default_rng([order, len(numbers)]).permutation(len(numbers))
    return shuffled.astype(np.uint64) if isinstance(numbers, range) else numbers[shuffled]


@lru_cache(maxsize=256)
def order_table(count: int, order: Order) -> bytes:
    return bytes(map(int, arranged(range(count), order)))
