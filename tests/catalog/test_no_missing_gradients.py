"""A built-in operator may go without a gradient only where its reference has no slope."""

from dataclasses import replace

import numpy as np
import pytest

import gpuops
from gpuops.catalog import BUILT_IN, REGISTRY
from gpuops.devices.discovery import get_device
from gpuops.numerics.dtypes import is_float, is_float8
from gpuops.opdef.gradient import Gradient
from gpuops.validation.case_space import CaseSpace
from gpuops.validation.gradients import set_up_gradient
from gpuops.validation.tiers import TIERS


def slopes_with_no_gradient(operator):
    """The names of those inputs, by central differences in the widest dtype."""
    variations = CaseSpace(operator, TIERS["quick"]).variations((4, 19))
    floats = [cases[0] for cases in variations if is_float(cases[0].dtype)]
    case = max(floats, key=lambda case: case.dtype.itemsize)
    # A product of float8 operands has no backward pass of its own: the caller scales one anew.
    if is_float8(case.dtype) or not any(is_float(spec.dtype) for spec in case.output_specs):
        return
    for name, dtype in zip(case.operator.input_names, case.dtypes, strict=True):
        if is_float(dtype) and not isinstance(case.operator.gradients.get(name), Gradient):
            probe = replace(case, gradient_of=name)
            (slopes,) = set_up_gradient(
                probe, probe.draw(0), get_device("cpu"), 0
            ).expected.values()
            if slopes.values.any():
                yield name


def lacks_a_gradient(operator):
    return not all(isinstance(operator.gradients.get(x), Gradient) for x in operator.float_inputs)


@pytest.mark.parametrize("name", [op.name for op in BUILT_IN if lacks_a_gradient(op)])
def test_an_input_without_a_gradient_has_no_slope(name):
    assert list(slopes_with_no_gradient(REGISTRY.find(name))) == []


def test_no_reason_excuses_a_slope():
    operator = gpuops.Elementwise(
        "steps_and_ramp",
        "floor(x) + y",
        inputs=["x", "y"],
        dtypes=["float32"],
        reference=lambda x, y: np.floor(x) + y,
        tolerance=gpuops.Tolerance(),
        gradient=gpuops.NoGradient("the result changes with it only in steps"),
    )
    assert list(slopes_with_no_gradient(operator)) == ["y"]
