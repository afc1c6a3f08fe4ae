"""What the search still sees behind each sort of accepted finding."""

from dataclasses import replace

import numpy as np
import pytest

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.arguments import read_options
from gpuops.checker.check import run_check
from tests.helpers import kernel

# One kernel, whose last argument picks its bugs, so that it compiles once.
UNWRITTEN_READ, SECOND_READ, CHANGES_INPUT, DROPS_NAN, SLIGHTLY_OFF, WRONG = (
    1 << i for i in range(6)
)
FAULTY = kernel(
    "float* x, float* y, int n, int bugs",
    """__shared__ float first[2], second[2];
    const int i = threadIdx.x;
    if (bugs < 0) first[i] = second[i] = 1;
    if (i >= n) return;
    float value = -x[i];
    if (bugs & 1) value -= first[i % 2];
    if (bugs & 2) value -= second[i % 2];
    if (bugs & 4) x[i] = 3;
    if (bugs & 8 && value != value) value = 0;
    if (bugs & 16 && fabsf(value) < 1e30f) value *= 1.000002f;
    if (bugs & 32 && i == 2) value = 7;
    y[i] = value;""",
)


def check(bugs, kind, device="cpu", **more):
    def launch(x, y):
        FAULTY((1,), (4,), (x, y, np.int32(x.size), np.int32(bugs)))

    options = read_options(
        signature="x: f32[N] -> y: f32[N]", where="N in (1, 4)", layouts="aligned", strict=True
    )
    options = replace(options, acceptances=(Acceptance(kind, "a reason", **more),))
    report = run_check(launch, np.negative, options, device, 0, "quick", None, None)
    return [[found.kind for found in side] for side in (report._accepted, report.failures)]


@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        (UNWRITTEN_READ, "uninitialised"),
        (CHANGES_INPUT, "input-changed"),
        (SLIGHTLY_OFF, "accuracy"),
    ],
)
def test_a_wrong_value_still_fails(bug, kind):
    assert check(bug | WRONG, kind) == [[kind], ["wrong-value"]]


def test_a_class_of_input_is_accepted_and_the_others_are_still_tried():
    assert check(DROPS_NAN, "nan") == [["nan"], []]
    assert check(DROPS_NAN | CHANGES_INPUT, "nan") == [["nan"], ["input-changed"]]


def test_a_second_uninitialised_read_still_fails():
    assert check(UNWRITTEN_READ | SECOND_READ, "uninitialised") == [["uninitialised"]] * 2


def test_a_wrong_value_is_accepted_only_at_its_line_and_outside_the_conditions():
    assert check(WRONG, "wrong-value", unless="N <= 2", lines=("y[i] =",)) == [["wrong-value"], []]
    assert check(WRONG, "wrong-value", unless="N <= 2", lines=("-x[i]",)) == [[], ["wrong-value"]]
