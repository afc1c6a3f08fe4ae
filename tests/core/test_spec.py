import numpy as np
import pytest

import gpuops
from gpuops import InferenceCase, TensorSpec, check_inference


def test_unknown_extents_and_ranks():
    assert TensorSpec([-1, np.int64(64)], np.float32) == TensorSpec.parse("float32:-1,64")
    assert TensorSpec((-2,), "int8") == TensorSpec(None, "int8") == TensorSpec.parse("int8:?")
    assert TensorSpec.parse("bool:").shape == ()
    assert TensorSpec((2,), "bfloat16").dtype == "bfloat16"


def test_a_value_fills_in_the_shape_and_keeps_the_spec_hashable():
    spec = TensorSpec((-1,), "int64", value=np.array([2, 3]))
    assert (spec.shape, spec.value) == ((2,), (2, 3))
    assert len({spec, TensorSpec(None, "int64", value=[2, 3]), TensorSpec((2,), "int64")}) == 2


@pytest.mark.parametrize(
    ("shape", "format", "stored"),
    [
        ((2, 5, 7, 9), "NCHW", (2, 5, 7, 9)),
        ((2, 5, 7, 9), "NHWC", (2, 7, 9, 5)),
        ((2, 5, 7, 9), "NCHW4", (2, 2, 7, 9, 4)),
        ((2, -1, 7, 9), "NCHW4", (2, -1, 7, 9, 4)),
        (None, "NHWC", None),
    ],
)
def test_the_storage_shape_follows_the_format(shape, format, stored):
    spec = TensorSpec(shape, "int8", format)
    assert (spec.shape, spec.storage_shape) == (shape, stored)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: TensorSpec((2, -2), "int8"), "below -1"),
        (lambda: TensorSpec((1.5,), "int8"), "sequence of integers"),
        (lambda: TensorSpec((1,) * 9, "int8"), "rank 9 is past the limit of 8"),
        (lambda: TensorSpec(range(10**12), "int8"), "past the limit of 8"),
        (lambda: gpuops.Tensor(range(10**12), "int8"), "past the limit of 8"),
        (lambda: TensorSpec((2**20, 2**20, 0), "int8"), "past the limit"),
        (lambda: TensorSpec((2,), "int8", "NCHW"), "needs rank 4"),
        (lambda: TensorSpec(None, "int8", "NCWH"), "unknown format"),
        (lambda: TensorSpec((3,), "int8", value=[1]), "the value has the shape"),
        (lambda: TensorSpec.parse("float32"), "not of the form"),
        (lambda: TensorSpec.parse("float32:2x3"), "not of the form"),
    ],
)
def test_bad_specs_are_refused(make, reason):
    with pytest.raises(gpuops.ShapeError, match=reason):
        make()


def test_the_table_helper_lists_every_row_that_does_not_hold():
    good, clashing = ["int8:2", "int8:1"], ["int8:2", "int8:3"]
    table = [
        InferenceCase(good, gives=["int8:2"]),
        InferenceCase(good, gives=["int8:1"]),
        InferenceCase(good, gives=["int16:2"]),
        InferenceCase(good, raises=gpuops.ShapeError, reason="broadcast"),
        InferenceCase(clashing, gives=["int8:3"]),
        InferenceCase(clashing, raises=gpuops.DTypeError, reason="broadcast"),
        InferenceCase(clashing, raises=gpuops.ShapeError, reason="another reason"),
        InferenceCase(clashing, raises=gpuops.ShapeError, reason="broadcast"),
    ]
    with pytest.raises(gpuops.ValidationError, match="6 of 8 rows") as caught:
        check_inference("add", table)
    assert [line.split()[1] for line in str(caught.value).splitlines()[1:]] == [
        f"{row}," for row in range(1, 7)
    ]


def test_the_table_helper_refuses_checks_that_cannot_fail():
    with pytest.raises(gpuops.UsageError, match="is empty"):
        check_inference("add", [])
    for fields in ({}, {"raises": gpuops.ShapeError}):
        with pytest.raises(gpuops.UsageError, match="either gives="):
            InferenceCase(["int8:1"], **fields)


def test_inference_needs_no_device_and_no_compiler(python):
    script = """import gpuops, sys
print(gpuops.create("exp").infer(gpuops.TensorSpec((-1,), "float32")), "llvmlite" in sys.modules)"""
    result = python("-c", script, GPUOPS_DEVICE="cuda:99", GPUOPS_NVRTC="none")
    assert result.stdout == "(TensorSpec((-1,), 'float32'),) False\n"
