import mpmath
import numpy as np
import pytest

import gpuops
from gpuops import ops
from tests.helpers import on_device

INF, NAN = np.inf, np.nan
LOSS = gpuops.create("cross_entropy")


@pytest.mark.parametrize(
    ("logits", "label", "loss", "gradient"),
    [
        ([7], 0, 0, [0]),
        ([-1e30, -1e30], 1, np.log(2), [0.5, -0.5]),
        ([1e30, 0], 1, 1e30, [1, -1]),
        ([50, 0], 0, np.exp(-50), [-np.exp(-50), np.exp(-50)]),
        ([3, -INF, 3], 0, np.log(2), [-0.5, 0, 0.5]),
        ([3, -INF, 3], 1, INF, [0.5, -1, 0.5]),
        ([-INF, -INF], 0, NAN, [NAN, NAN]),
        ([INF, 0], 0, NAN, [NAN, NAN]),
        ([INF, 0], 1, NAN, [NAN, NAN]),
        ([1, NAN], 0, NAN, [NAN, NAN]),
        ([1, 2], -100, 0, [0, 0]),
        ([NAN, INF], -100, 0, [0, 0]),
        ([], -100, 0, []),
    ],
)
def test_known_values(logits, label, loss, gradient, assert_matches):
    inputs = np.float32([logits]), np.array([label])
    for compute in (LOSS, LOSS.reference):
        assert_matches(compute(*inputs), [loss], ulp=2)
    found, of_labels = LOSS.grad(inputs, np.float32([1]))
    assert_matches(found, np.array([gradient], float), ulp=2, signed_zero=False)
    assert of_labels is None


def test_the_reference_agrees_with_mpmath(assert_matches):
    logits, labels = gpuops.normal(0, 20).sample((6, 3), "float64"), np.arange(6) % 3
    with mpmath.workprec(400):
        exact = [
            float(mpmath.log(sum(map(mpmath.exp, row))) - row[label])
            for row, label in zip(logits.tolist(), labels, strict=True)
        ]
    assert_matches(LOSS.reference(logits, labels), exact, ulp=1)


@pytest.mark.parametrize(
    ("label", "dtype"),
    [
        *((label, "int64") for label in (5, -1, -99, 2**32, 2**32 - 100, -(2**63))),
        *((2**bits - 100, f"uint{bits}") for bits in (8, 16, 32, 64)),  # the bits of -100
    ],
)
def test_a_label_out_of_range_is_named_and_nothing_is_written(label, dtype):
    logits, labels = np.zeros((3, 5), "float32"), np.array([4, label, 0], dtype)
    out = on_device(np.float32([7, 7, 7]))
    for call in (
        lambda: ops.cross_entropy(on_device(logits), on_device(labels), out=out),
        lambda: LOSS.grad((logits, labels), np.ones(3, "float32")),
        lambda: LOSS.reference(logits, labels),
    ):
        with pytest.raises(gpuops.IndexRangeError, match=rf"labels\[1\] is {label}, .* 5 classes"):
            call()
    assert out.get().tolist() == [7, 7, 7]


def test_a_plan_checks_its_labels_on_every_run():
    labels = on_device(np.array([9]))
    plan = LOSS.configure(on_device(np.zeros((1, 1), "float32")), labels)
    plan.outputs[0].allocate()
    with pytest.raises(gpuops.IndexRangeError):
        plan.run()
    labels.set(0)
    plan.run()
    assert plan.outputs[0].get() == 0
