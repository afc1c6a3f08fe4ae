"""The orders in which blocks start, and in which a block's warps and a warp's lanes run."""

from typing import Literal, NamedTuple

Order = Literal["forward", "reversed"] | int  # a seed, for a shuffled one


class Schedule(NamedTuple):
    blocks: Order = "forward"  # or clusters, whose own blocks are reversed in any other order
    warps: Order = "forward"
    lanes: Order = "forward"


IN_ORDER = Schedule()
