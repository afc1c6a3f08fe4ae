"""A user's tests, of which only the last is right."""

import contextlib
from pathlib import Path

import in_strings
import numpy as np
import pytest

import gpuops

RAGGED = gpuops.Kernel.from_file(Path(__file__).with_name("copies.cu"), "ragged")
FORM = {"dtypes": ["float32"], "shapes": [[(2, 33)]], "layouts": []}


def launch(x, y):
    RAGGED((2, 2), (32,), (x, y, np.int32(2), np.int32(33)))


def test_checked(check_kernel):
    check_kernel(launch, np.copy, **FORM)


def test_caught():
    with contextlib.suppress(RuntimeError):
        in_strings.launch("overrun")


def test_raised():
    in_strings.launch("overrun")


def test_compared(assert_matches):
    assert_matches(np.eye(2, dtype="float32"), np.ones((2, 2)))


@pytest.mark.xfail(reason="known")
def test_excused(check_kernel):
    check_kernel(launch, np.copy, **FORM)


def test_expected(check_kernel):
    with pytest.raises(gpuops.ValidationError):
        check_kernel(launch, np.copy, **FORM)
