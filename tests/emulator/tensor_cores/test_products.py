"""Every probed `mma`, `wmma` and `wgmma`, against the model."""

import numpy as np
import pytest

import gpuops
from gpuops.devices.discovery import get_device
from gpuops.numerics.distributions import generator
from gpuops.validation.crosscheck.matrices.data import draw_operands, kinds_of_data
from gpuops.validation.crosscheck.matrices.mnemonics import ARRANGEMENTS, PRODUCTS
from gpuops.validation.crosscheck.matrices.probes import multiply, product_form, runs_on
from tests.emulator.tensor_cores import model

THREADS, SAMPLED = 128, 48  # for each kind of data


@pytest.mark.parametrize("mnemonic", PRODUCTS)
def test_each_result_is_the_models_bit_for_bit(mnemonic, devices):
    form, rng = product_form(mnemonic), generator(0, mnemonic)
    types = [fragment.type for fragment in (form.d, form.a, form.b, form.c)]
    kinds, blocks = kinds_of_data(form), THREADS // form.d.lanes
    drawn = [draw_operands(form, kind, rng, blocks) for kind in kinds]
    a, b, c = (np.concatenate(parts, dtype=np.uint64) for parts in zip(*drawn, strict=True))
    places = rng.integers(0, c.shape, (SAMPLED * len(kinds), 3)).tolist()

    for device in devices:
        if not runs_on(mnemonic, device.capability):
            with pytest.raises(gpuops.DeviceError, match="sm_"):
                multiply(mnemonic, device, a, b, c)
            continue
        d, wrong = multiply(mnemonic, device, a, b, c), []
        for block, row, column in places:
            of_b = row // 8 * 8 + column if form.is_by_quads else column
            operands = a[block, row].tolist(), b[block, of_b].tolist(), int(c[block, row, column])
            if how := ARRANGEMENTS.get(mnemonic):
                operands = *operands[:2], operands[2] * how.accumulates, how.scales
            wanted = model.element(mnemonic, types, device.capability, *operands)
            got = int(d[block, row, column])
            if got != wanted and not (types[0] == "f64" and model.F64.same(got, wanted)):
                wrong.append(f"{kinds[block // blocks]}: {operands} gave {got:#x}, not {wanted:#x}")
        assert not wrong, f"{len(wrong)} are wrong on {device.name}: {wrong[:3]}"


def dot(device, mnemonic, a, b, c):
    """Of floats, in the first element of a product."""
    form, formats = product_form(mnemonic), model.FORMATS | {"e5m2": model.Format(5, 2)}
    operands = []
    for fragment, values in zip(form[:3], (a, b, [c]), strict=True):
        operands.append(np.zeros((1, fragment.rows, fragment.columns), np.uint64))
        operands[-1][0, 0, : len(values)] = [formats[fragment.type].encode(x) for x in values]
    return model.value(int(multiply(mnemonic, get_device(device), *operands)[0, 0, 0]), form.d.type)


HALVES = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
FLOAT8 = "mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32"
WGMMA_FLOAT8 = "wgmma.mma_async.sync.aligned.m64n8k32.f32.e5m2.e5m2"


# Worked by hand, so that the model and the emulator cannot share a misreading of the rules.
@pytest.mark.parametrize(
    ("form", "a", "b", "c", "by_target"),
    [
        # Sixteen terms of 2^-25 survive only where alignment keeps 25 bits.
        (HALVES, [2**-13] * 16, [2**-12] * 16, 1, {"sm_80": 1, "sm_90": 1 + 2**-21}),
        # Three quarters of a last place are cut off, where an FMA would round up.
        (HALVES, [2**-12] * 3, [2**-13] * 3, 1, {"sm_80": 1, "sm_90": 1}),
        (HALVES, [-(2**-12)], [2**-12], -1, {"sm_80": -1, "sm_90": -1}),
        # A product of 2.25 is not normalised, so it does not raise the exponent that cuts C.
        (HALVES, [1.5, -1.5], [1.5, 1.5], 2**-24, {"sm_80": 2**-24, "sm_90": 2**-24}),
        # The ninth product is in a block of its own before Hopper.
        (HALVES, [1, -1, *[0] * 6, 2**-14], [1] * 8 + [2**-14], 0, {"sm_80": 2**-28, "sm_90": 0}),
        # Ada's 8-bit unit keeps 13 bits, and Hopper's 16-bit one stands in for it.
        (FLOAT8, [2**-7], [2**-7], 1, {"sm_89": 1, "sm_90": 1 + 2**-14}),
        # wgmma has an 8-bit unit, whose one block takes the seventeenth product too.
        (WGMMA_FLOAT8, [2**-7, 2**-7], [2**-7, 2**-6], 1, {"sm_90": 1 + 2**-13}),
        (WGMMA_FLOAT8, [1, -1, *[0] * 14, 2**-7], [1] * 16 + [2**-7], 0, {"sm_90": 0}),
    ],
)
def test_the_targets_add_as_their_cards_do(form, a, b, c, by_target):
    assert {target: dot(f"cpu:{target}", form, a, b, c) for target in by_target} == by_target
