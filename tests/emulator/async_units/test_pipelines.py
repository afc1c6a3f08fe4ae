"""Each fault of a pipeline, beside the same kernel without it."""

import numpy as np
import pytest

from gpuops.emulator.options import Schedule, launching, sanitizing
from tests.emulator.async_units.running import fault_of, marked_lines, numbered, run

FILE, TILES, TILE = "pipelines.cu", 6, 64
X = np.arange(2 * TILES * TILE, dtype=np.int32)
SUMS = X.reshape(2, TILES, TILE).sum(1)[:, ::-1].ravel()
RING, DRAIN = numbered(FILE, "Ring"), numbered(FILE, "Drain")


def ring(bug):
    return FILE, "ring", 32 + TILE, X, np.zeros(2 * TILE, np.int32), TILES, bug


def drain(bug):
    return FILE, "drain", TILE, np.zeros(TILES * TILE, np.int32), X[:TILE] * 0, TILES, bug


def copy(size=64, offset=0, invalidates=0):
    x = np.arange(128, dtype=np.uint8)
    return FILE, "there_and_back", 1, x, 0 * x, size, offset, invalidates


@pytest.mark.parametrize("order", ["forward", "reversed", 1])
@pytest.mark.parametrize("is_sanitized", [True, False])
def test_the_right_pipelines(is_sanitized, order):
    with sanitizing(is_sanitized), launching(schedule=Schedule(order, order, order)):
        assert (run(*ring(0), blocks=2)[1] == SUMS).all()
        stored, first = run(*drain(0))
        assert (stored == X[: TILES * TILE]).all()
        assert (first == X[:TILE]).all()
        assert run(*copy(offset=16))[1].tolist() == [*range(16, 80), *[0] * 64]


@pytest.mark.parametrize(
    ("bug", "kind", "lines", "words"),
    [
        ("NO_WAIT", "race", "LOAD READ", "wait on the copy's mbarrier"),
        ("ONE_TRY", "race", "LOAD READ", "in a loop"),
        ("NO_RELEASE_WAIT", "barrier", "EXPECT", "must not be refilled before"),
        ("EARLY_RELEASE", "race", "LOAD READ", "release"),
        ("STALE_PARITY", "barrier", "WAIT_EMPTY", "a parity that does not flip"),
        ("FLIPPED_PARITY", "barrier", "WAIT_FULL", "with the wrong parity"),
        ("PRODUCERS_PARITY", "barrier", "WAIT_EMPTY WAIT_FULL", "empty stage starts from 1"),
        ("ONE_RELEASE", "race", "LOAD READ", "once all its readers"),
        ("TOO_MANY_BYTES", "barrier", "WAIT_FULL EXPECT", "256 bytes where it expects 272"),
        ("TOO_FEW_BYTES", "barrier", "LOAD EXPECT", "256 bytes where it expects 240"),
        ("NO_EXPECT", "barrier", "ARRIVE", "256 bytes where it expects 0"),
        ("HIGH_COUNT", "barrier", "WAIT_EMPTY", "with 64 of 65 arrivals"),
        ("LOW_COUNT", "barrier", "WAIT_EMPTY", "the count is too low"),
        ("NO_SYNC", "race", "INIT", "after mbarrier.init"),
        ("NO_INIT", "barrier", "WAIT_EMPTY", "not initialised"),
    ],
)
def test_a_fault_of_the_loads(bug, kind, lines, words):
    fault = fault_of(*ring(RING[bug]))
    assert (fault.kind, words in str(fault)) == (kind, True), fault
    assert marked_lines(fault) >= set(lines.split()), fault


@pytest.mark.parametrize(
    ("bug", "lines", "words"),
    [
        ("NO_FENCE", "WRITE STORE", "missing proxy fence"),
        ("EARLY_FENCE", "WRITE STORE", "fence.proxy.async after its writes"),
        ("NO_BARRIER", "WRITE STORE", "before a barrier that precedes the copy"),
        ("NO_READ_WAIT", "WRITE STORE", "wait_group.read"),
        ("LOOSE_READ_WAIT", "WRITE STORE", "wait_group.read"),
        ("NO_COMMIT", "WRITE STORE", "commit_group"),
        ("UNSHARED_WAIT", "WRITE STORE", "a barrier after its wait"),
        ("NO_WRITE_WAIT", "STORE READ_BACK", "without .read"),
    ],
)
def test_a_fault_of_the_stores(bug, lines, words):
    fault = fault_of(*drain(DRAIN[bug]))
    assert (fault.kind, marked_lines(fault)) == ("race", set(lines.split())), fault
    assert words in str(fault)


def test_a_stage_that_is_read_before_its_copy_is_issued():
    with launching(schedule=Schedule(warps="reversed")):
        fault = fault_of(*ring(RING["NO_WAIT"]))
    assert (fault.kind, marked_lines(fault)) == ("uninitialised", {"READ"})
    assert "wait on that copy's mbarrier" in str(fault)


def test_without_the_sanitizer_copies_still_land_late():
    with sanitizing(False):
        assert (run(*drain(DRAIN["NO_READ_WAIT"]), device="cpu")[0][:TILE] == X[:TILE] + 256).all()
        early = run(*ring(RING["NO_WAIT"])[:-2], 1, RING["NO_WAIT"], device="cpu")[1]
        assert (early[:TILE] == -1).all()


@pytest.mark.parametrize(
    ("options", "kind", "line", "words"),
    [
        ({"size": 24}, "misaligned", "FETCH", "bulk copy of 24 bytes"),
        ({"offset": 8}, "misaligned", "FETCH", "8 modulo 16"),
        ({"offset": 80}, "out-of-bounds", "FETCH", "byte offset 128 of argument 0"),
        ({"invalidates": 1}, "barrier", "INVAL", "while it tracks a copy"),
    ],
)
def test_a_bulk_copys_rules(options, kind, line, words):
    fault = fault_of(*copy(**options))
    assert (fault.kind, words in str(fault), line in marked_lines(fault)) == (kind, True, True)


def test_registers_pass_from_one_warpgroup_to_the_others():
    y = np.zeros(384, np.int32)
    assert (run(FILE, "registers<40, 232>", 384, y)[0] == np.arange(384)).all()
    fault = fault_of(FILE, "registers<24, 248>", 384, y)
    assert ("64,512 registers" in str(fault), marked_lines(fault)) == (True, {"TAKE"})
    assert marked_lines(fault_of(FILE, "backwards", 128, y)) == {"RAISE"}
