"""Copies and arrivals between the blocks of a cluster."""

import numpy as np
import pytest

from gpuops.emulator.options import Schedule, launching
from tests.emulator.async_units.running import fault_of, marked_lines, numbered, run

FILE, TILES, TILE = "clusters.cu", 5, 64
X = np.arange(TILES * TILE, dtype=np.int32)
BUGS = numbered(FILE, "Multicast") | numbered(FILE, "Exchange")
ARGUMENTS = {
    "multicast": (X, np.zeros((4, TILE), np.int32), TILES),
    "exchange": (np.zeros((4, 3 * TILE + 1), np.int32),),
}


@pytest.mark.parametrize("order", ["forward", "reversed", 1])
def test_a_multicast_pipeline_with_remote_releases(order):
    with launching(schedule=Schedule(order, order, order)):
        sums = run(FILE, "multicast", TILE, *ARGUMENTS["multicast"], 0, blocks=4)[1]
    assert (sums == X.reshape(TILES, TILE).sum(0)).all()


def test_blocks_send_each_other_tiles_values_and_sums():
    (y,) = run(FILE, "exchange", TILE, *ARGUMENTS["exchange"], 0, blocks=4)
    for block, received in enumerate(y):
        values = 1000 * (block ^ 1) + np.arange(TILE)
        assert received.tolist() == [*values, *np.ravel([values, -values], "F"), values.sum()]


@pytest.mark.parametrize(
    ("name", "bug", "kind", "line", "words"),
    [
        ("multicast", "OWN_RELEASE", "race", "CAST", "all its readers"),
        ("multicast", "OWN_BYTES", "barrier", "CAST", "256 bytes where it expects 128"),
        ("multicast", "WIDE_MASK", "out-of-bounds", "CAST", "ranks 0b111"),
        ("multicast", "NO_START_SYNC", "fault", "CAST", "may not have started"),
        ("multicast", "NO_END_SYNC", "fault", "RELEASE", "has ended"),
        ("exchange", "NO_WAIT", "race", "COPY", "wait on the copy's mbarrier"),
        ("exchange", "REUSED_SOURCE", "race", "REUSE", "write a copy's source before"),
        ("exchange", "OWN_MBARRIER", "fault", "COPY", "its destination in another"),
        ("exchange", "MISCOUNTED", "barrier", "WAIT", "1,024 bytes where it expects 1,028"),
    ],
)
def test_a_fault_between_blocks(name, bug, kind, line, words):
    fault = fault_of(FILE, name, TILE, *ARGUMENTS[name], BUGS[bug], blocks=2)
    assert (fault.kind, words in str(fault)) == (kind, True), str(fault)
    assert line in marked_lines(fault), str(fault)
