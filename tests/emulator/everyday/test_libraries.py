"""CUB and cooperative groups."""

import numpy as np
import pytest

from tests.emulator.everyday.running import blank, integers, normal, runner

cub, groups = runner("cub.cu"), runner("groups.cu")
X = integers(128)


@pytest.mark.parametrize("n", [64, 37])
def test_block_reduce(n):
    x, out = cub("block_reduce", 1, 64, integers(64, dtype="f4"), blank(3), n)
    assert out.tolist() == [x[:n].sum(), x[:n].max(), x[:n].sum()]


def test_block_reduce_of_pairs():
    x, out = cub("block_argmax", 1, 64, normal(64), blank(1, dtype="i4"))
    assert out[0] == x.argmax()


@pytest.mark.parametrize("n", [256, 201])
def test_block_load_scan_and_store(n):
    x, out = cub("block_scan", 1, 64, integers(n), blank(n, dtype="i4"), n)
    assert (out == x.cumsum() - x).all()


@pytest.mark.parametrize(
    ("name", "dtype", "width"), [("block_scan_by_warps", "f8", 64), ("warp_scan", "i8", 32)]
)
def test_scans_of_64_bit_values(name, dtype, width):
    x, out = cub(name, 1, 64, integers(64, dtype=dtype) * (2**33 + 1), blank(64, dtype=dtype))
    assert (out == x.reshape(-1, width).cumsum(1).ravel()).all()


def test_block_radix_sort_is_stable():
    x = integers(256, dtype="f4") + 0.5
    _, keys, order = cub("block_sort", 1, 64, x, blank(256), blank(256, dtype="i4"))
    assert (keys == np.sort(x)).all()
    assert (order == np.argsort(x, kind="stable")).all()


def test_warp_reduce_in_whole_and_logical_warps():
    x, whole, eighths = cub("warp_reduce", 1, 64, integers(64), blank(2, dtype="i4"), blank(8))
    assert (whole == x.reshape(2, 32).sum(1)).all()
    assert (eighths == x.reshape(8, 8).sum(1)).all()


def in_tiles(reduce, width):
    return reduce(X.reshape(-1, width), axis=1).repeat(width)


WARPS, ODD = X.reshape(4, 32), X.reshape(4, 32) % 2 == 1
EXPECTED = {
    "reverse": X[::-1],
    "reverse_through_a_copy": X[::-1],
    **{f"tile_sums_{width}": in_tiles(np.sum, width) for width in (8, 32, 64)},
    "tile_maxima": in_tiles(np.max, 16),
    "tile_scans": WARPS.cumsum(1),
    "tile_shuffles": in_tiles(np.sum, 4),
    "sums_by_parity": np.where(ODD, *(WARPS.sum(1, where=w, keepdims=True) for w in (ODD, ~ODD))),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_blocks_and_tiles(name):
    _, out = groups(name, 1, 128, X, blank(128, dtype="i4"))
    assert (out == EXPECTED[name].ravel()).all()


def test_coalesced_threads_share_an_atomic():
    _, out, count = groups("keep_odd", 1, 128, X, blank(128, dtype="i4"), np.int32([0]))
    assert sorted(out[: count[0]]) == sorted(X[X % 2 == 1])


def test_a_grid_syncs():
    (x,) = groups("grid_wide", 40, 64, np.arange(40 * 64, dtype="i4"), 3)
    assert (x == np.roll(np.arange(40 * 64), -3 * 64)).all()


def test_a_cluster_shares_a_histogram():
    x = integers(2, 4, 64, low=0, high=32)
    _, out = groups("clustered", (4, 2), 64, x, blank(2, 32, dtype="i4"))
    assert out.tolist() == [
        np.bincount(half.ravel(), minlength=32).tolist() for half in np.hsplit(x, 2)
    ]
