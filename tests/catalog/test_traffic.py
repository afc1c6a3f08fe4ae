"""The launches and the widths of access that the docs promise for operators which move data."""

import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.bench.counts import counting
from tests.helpers import on_device


def tensor(*shape, dtype="float32"):
    return on_device(gpuops.normal().sample(shape, dtype), "cpu")


@pytest.mark.parametrize(("count", "launches"), [(64, 1), (130, 3)])
def test_concat_and_split_copy_64_pieces_in_a_launch(count, launches):
    parts = [tensor(3, 4 + 4 * (position % 5)) for position in range(count)]
    with counting() as counts:
        whole = ops.concat(parts, axis=1)
        again = ops.split(whole, sizes=[part.shape[1] for part in parts], axis=1)
    assert (len(counts.launches), set(counts.widths())) == (2 * launches, {16})
    assert np.array_equal(whole.get(), np.hstack([part.get() for part in parts]))
    assert all(np.array_equal(a.get(), b.get()) for a, b in zip(parts, again, strict=True))


def test_pad_moves_shifted_rows_in_vectors():
    x = tensor(8, 1024)
    with counting() as counts:
        out = ops.pad(x, widths=[(0, 1), (2, 1)])
    for moved in (counts.widths(x), counts.widths(out)):
        assert moved[16] > 0.99 * sum(moved.values())
    assert counts.reads(x) < 1.05


def test_a_pool_reads_overlapping_windows_about_once_and_in_vectors():
    x = tensor(1, 2, 112, 112)
    with counting() as counts:
        ops.max_pool2d(x, kernel_size=3, stride=2, padding=1)
    assert set(counts.widths(x)) == {16}
    assert counts.reads(x) < 1.05


def test_scatter_add_moves_rows_in_vectors_and_in_place_only_those_that_change():
    x, updates = tensor(100, 64), tensor(6, 64)
    with counting() as counts:
        ops.scatter_add(x, on_device(np.int64([3, 9, 3, 3, 70, 9]), "cpu"), updates, out=x)
    assert set(counts.widths(x, updates)) == {16}
    assert (counts.reads(x), counts.reads(updates)) == (0.03, 1)


@pytest.mark.parametrize(("shape", "k", "launches"), [((1, 20_000), 50, 3), ((100, 64), 8, 1)])
def test_topk_reads_x_once_and_then_the_chosen(shape, k, launches):
    x = tensor(*shape)
    with counting() as counts:
        values, _ = ops.topk(x, k=k)
    assert (len(counts.launches), counts.bytes_read(x)) == (launches, x.nbytes + values.nbytes)
