"""Splits a run for a CI matrix."""

import hashlib
from collections.abc import Sequence

from gpuops.jobs.names import id_of, kernel_group


def shard_of(nodeids: Sequence[str], number: int, count: int) -> list[int]:
    """The positions of the tests in the shard, whose `number` counts from 1.

    The groups that share kernels are lined up by hash, which mixes cheap and costly ones, and the
    line is cut into equal parts. So each cut splits one group at most, and a new test moves only
    the tests next to a cut.
    """

    def place(position: int) -> tuple[bytes, str]:
        nodeid = nodeids[position]
        return hashlib.sha256(ascii(kernel_group(nodeid)).encode()).digest(), id_of(nodeid)

    line = sorted(range(len(nodeids)), key=place)
    start, stop = (-(-cut * len(line) // count) for cut in (number - 1, number))
    return sorted(line[start:stop])
