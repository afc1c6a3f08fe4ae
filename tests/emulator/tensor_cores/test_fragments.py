"""Which lane holds which element. Each table is worked out case by case from the PTX ISA."""

import numpy as np
import pytest

from gpuops.validation.crosscheck.matrices.mnemonics import MOVEMENTS, PRODUCTS
from gpuops.validation.crosscheck.matrices.probes import least_capability, move, product_form

# Element i of the thread t of group g has this row and column, by bits and rows and columns.
A = {
    (64, 8, 4): lambda g, t, i: (g, t),
    (64, 16, 4): lambda g, t, i: (g + 8 * i, t),
    (64, 16, 8): lambda g, t, i: (g + 8 * (i in (1, 3)), t + 4 * (i >= 2)),
    (64, 16, 16): lambda g, t, i: (g + 8, 2 * i - 2 + t) if i % 2 else (g, 2 * i + t),
    (32, 16, 4): lambda g, t, i: (g + 8 * i, t),
    (32, 16, 8): lambda g, t, i: (g + 8 * (i in (1, 3)), t + 4 * (i >= 2)),
    (16, 16, 8): lambda g, t, i: (g + 8 * (i >= 2), 2 * t + (i & 1)),
    (16, 16, 16): lambda g, t, i: (g + 8 * (i in (2, 3, 6, 7)), 2 * t + (i & 1) + 8 * (i >= 4)),
    (8, 8, 16): lambda g, t, i: (g, 4 * t + i),
    (8, 16, 16): lambda g, t, i: (g + 8 * (i >= 4), 4 * t + (i & 3)),
    (8, 16, 32): lambda g, t, i: (g + 8 * (i % 8 >= 4), 4 * t + (i & 3) + 16 * (i >= 8)),
    (4, 8, 32): lambda g, t, i: (g, 8 * t + i),
    (4, 16, 32): lambda g, t, i: (g + 8 * (i >= 8), 8 * t + (i & 7)),
    (4, 16, 64): lambda g, t, i: (g + 8 * (i % 16 >= 8), 8 * t + (i & 7) + 32 * (i >= 16)),
    (1, 8, 128): lambda g, t, i: (g, 32 * t + i),
    (1, 16, 128): lambda g, t, i: (g + 8 * (i >= 32), 32 * t + (i & 31)),
    (1, 16, 256): lambda g, t, i: (g + 8 * (i % 64 >= 32), 32 * t + (i & 31) + 128 * (i >= 64)),
}
# The row of B, by bits and k. Its column is always g.
B = {
    **dict.fromkeys([(64, 4), (64, 8), (64, 16), (32, 4), (32, 8)], lambda t, i: t + 4 * i),
    (16, 8): lambda t, i: 2 * t + i,
    (16, 16): lambda t, i: 2 * t + (i & 1) + 8 * (i >= 2),
    (8, 16): lambda t, i: 4 * t + i,
    (8, 32): lambda t, i: 4 * t + (i & 3) + 16 * (i >= 4),
    (4, 32): lambda t, i: 8 * t + i,
    (4, 64): lambda t, i: 8 * t + (i & 7) + 32 * (i >= 8),
    (1, 128): lambda t, i: 32 * t + i,
    (1, 256): lambda t, i: 32 * t + (i & 31) + 128 * (i >= 32),
}
MMA = [mnemonic for mnemonic in PRODUCTS if mnemonic.startswith("mma")]


def assert_laid_out(fragment, position):
    found = np.stack(fragment.positions(), axis=-1)
    wanted = [[list(position(lane, i)) for i in range(found.shape[1])] for lane in range(32)]
    assert found.tolist() == wanted


@pytest.mark.parametrize("mnemonic", [name for name in MMA if not product_form(name).is_by_quads])
def test_a_warps_fragments(mnemonic):
    a, b, c, d, *_ = product_form(mnemonic)
    assert_laid_out(a, lambda lane, i: A[a.bits, a.rows, a.columns](lane >> 2, lane % 4, i))
    assert_laid_out(b, lambda lane, i: (lane >> 2, B[b.bits, b.columns](lane % 4, i)))
    for sums in (c, d):
        assert_laid_out(sums, lambda lane, i: ((lane >> 2) + 8 * (i >= 2), lane % 4 * 2 + (i & 1)))


@pytest.mark.parametrize("mnemonic", [name for name in MMA if product_form(name).is_by_quads])
def test_the_four_products_of_m8n8k4(mnemonic):
    def stacked(position):
        def within_warp(lane, i):
            row, column = position(lane, i)
            return 8 * (lane % 16 // 4) + row + 4 * (lane >= 16), column

        return within_warp

    along, across = stacked(lambda lane, i: (lane % 4, i)), stacked(lambda lane, i: (i, lane % 4))
    singles = stacked(lambda lane, i: ((lane & 1) + (i & 2), (i & 4) + (lane & 2) + (i & 1)))
    a, b, c, d, *_ = product_form(mnemonic)
    a_major, b_major = mnemonic.split(".")[4:6]
    assert_laid_out(a, along if a_major == "row" else across)
    assert_laid_out(b, along if b_major == "col" else across)
    for sums in (c, d):
        assert_laid_out(sums, along if sums.type == "f16" else singles)


@pytest.mark.parametrize("mnemonic", MOVEMENTS)
def test_tiles_move_between_rows_and_lanes(mnemonic, devices):
    """Lane 8j + r names row r of tile j. In register j, lane 4r + t has two elements of row r."""
    elements, rows = np.arange(256).reshape(32, 8), np.random.default_rng(0).permutation(32)
    registers, shared = elements.copy(), elements.copy()
    count = int(mnemonic.partition(".x")[2][:1] or 1)
    for lane, tile, half in np.ndindex(32, count, 2):
        row, column = lane // 4, lane % 4 * 2 + half
        if ".trans" in mnemonic:
            row, column = column, row
        if mnemonic.startswith("ld"):
            registers[lane, 2 * tile + half] = elements[rows[8 * tile + row], column]
        elif mnemonic.startswith("st"):
            shared[rows[8 * tile + row], column] = elements[lane, 2 * tile + half]
        else:
            registers[lane, half] = elements[4 * row + column // 2, column % 2]
    able = [device for device in devices if device.capability >= least_capability(mnemonic)]
    if not able:
        pytest.skip("the GPU lacks this instruction")
    for device in able:
        result = move(mnemonic, device, elements, rows)
        np.testing.assert_array_equal(result, np.stack([registers, shared], axis=1))
