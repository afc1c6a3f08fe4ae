import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuops import DTypeError, InvalidAttributeError, ShapeError, check_inference
from gpuops import InferenceCase as Row
from tests.catalog.inference.properties import assert_inference_holds, nearly, shapes

POOLS = ["max_pool2d", "avg_pool2d"]


def specs(text):
    return [f"float32:{each}" for each in text.split()]


def table(results, refusals, bad_attributes):
    return [
        *(Row(specs(inputs), attrs, gives=specs(shape)) for inputs, attrs, shape in results),
        *(
            Row(specs(inputs), attrs, raises=ShapeError, reason=why)
            for inputs, attrs, why in refusals
        ),
        *(
            Row(specs(results[0][0]), attrs, raises=InvalidAttributeError, reason=why)
            for attrs, why in bad_attributes
        ),
    ]


def test_conv2d():
    results = [
        ("8,3,224,224 64,3,7,7", {"stride": 2, "padding": 3}, "8,64,112,112"),
        ("1,6,9,9 4,3,3,2 4", {"groups": 2, "dilation": (2, 3)}, "1,4,5,6"),
        ("1,1,1,1 1,1,3,3", {"padding": (1, 5), "stride": (1, 4)}, "1,1,1,3"),
        ("0,0,4,4 5,0,2,2", {}, "0,5,3,3"),
        ("-1,-1,32,-1 16,3,3,3", {"padding": 1}, "-1,16,32,-1"),
        ("2,3,8,8 -1,3,-1,3 7", {}, "2,7,-1,6"),
        ("? 16,3,3,3 ?", {}, "-1,16,-1,-1"),
        ("2,3,8,8 ? -1", {}, "2,-1,-1,-1"),
    ]
    refusals = [
        ("3,8,8 4,3,3,3", {}, "x must have the four axes"),
        ("? 4,3,3", {}, "weight must have the four axes"),
        ("1,4,8,8 4,3,3,3", {}, "x has 4 channels, but weight with groups=1 takes 3"),
        ("1,3,8,8 ?", {"groups": 2}, "the 3 channels of x do not divide into 2 groups"),
        ("? ? 5", {"groups": 2}, "the 5 filters do not divide"),
        ("? 4,3,3,3 1", {}, "must be equal, but are (1,) and (4,)"),
        ("? ? 4,1", {}, "the bias's shape"),
        ("1,1,-1,4 1,1,3,3", {"dilation": 2}, "spans 5, which is more than the image's width of 4"),
        ("1,1,0,4 ?", {"padding": 1}, "the image's height is 0"),
        ("? 1,1,3,0", {}, "the window's width is 0"),
        ("1,1,1,1 1,1,1,1", {"padding": 2**30}, "past the limit"),
    ]
    bad_attributes = [
        ({"stride": 0}, "must be at least 1"),
        ({"stride": (1, 1, 1)}, "must be an int or a pair"),
        ({"padding": (0, -1)}, "must be at least 0"),
        ({"padding": "same"}, "must be int | list[int]"),
        ({"dilation": 2**32 + 1}, "must be at most 2147483647"),
        ({"groups": 0}, "must be at least 1"),
    ]
    mixed = Row([*specs("? ?"), "float64:4"], raises=DTypeError, reason="bias is float64")
    check_inference("conv2d", [*table(results, refusals, bad_attributes), mixed])


@pytest.mark.parametrize("name", POOLS)
def test_pools(name):
    two, overhanging = {"kernel_size": 2}, {"kernel_size": 2, "ceil_mode": True}
    results = [
        ("8,64,112,112", {"kernel_size": 3, "stride": 2, "padding": 1}, "8,64,56,56"),
        ("1,1,5,7", {"kernel_size": (2, 3)}, "1,1,2,2"),
        ("1,1,5,1", overhanging, "1,1,3,1"),
        # A third window across would start in the padding.
        ("1,1,6,5", overhanging | {"stride": 3, "padding": 1}, "1,1,3,2"),
        ("0,0,4,4", two, "0,0,2,2"),
        ("-1,3,-1,8", two, "-1,3,-1,4"),
        ("?", two, "-1,-1,-1,-1"),
    ]
    refusals = [
        ("3,8,8", two, "x must have the four axes"),
        ("1,1,1,-1", two, "spans 2, which is more than the image's height of 1"),
        ("1,1,4,0", two | {"padding": 1}, "the image's width is 0"),
    ]
    bad_attributes = [
        ({}, "'kernel_size' (int | list[int]) is required"),
        ({"kernel_size": (2,)}, "must be an int or a pair"),
        ({"kernel_size": 2**64}, "must be at most"),
        (two | {"stride": 0}, "must be at least 1"),
        ({"kernel_size": (5, 3), "padding": 2}, "at most half of kernel_size"),
    ]
    if name == "max_pool2d":
        results.append(("1,1,9,9", {"kernel_size": 3, "dilation": (2, 4)}, "1,1,2,1"))
        bad_attributes.append((two | {"padding": 2, "dilation": 5}, "at most half"))
    else:
        bad_attributes.append((two | {"dilation": 2}, "has no attribute 'dilation'"))
    whole = Row(["int8:1,1,2,2"], two, raises=DTypeError, reason="cannot be int8")
    check_inference(name, [*table(results, refusals, bad_attributes), whole])


def pairs(low, high):
    one = st.integers(low, high)
    return one | st.tuples(one, one)


AREAS = shapes(2, 2, extents=(5, 4, 7, 9, 3, 2, 1, 0))


@given(shapes(3, 3), AREAS, st.integers(1, 3), pairs(1, 3), pairs(0, 2), pairs(1, 2), st.data())
def test_conv2d_agrees_with_its_reference(counts, area, groups, stride, padding, dilation, data):
    (images, channels, filters), size = counts, data.draw(shapes(2, 2, extents=(1, 2, 3, 1, 2, 0)))
    inputs = [(images, groups * channels, *area), (groups * filters, channels, *size)]
    inputs += [(groups * filters,)] * data.draw(st.booleans())
    changed = data.draw(st.integers(0, len(inputs) - 1))
    inputs[changed] = data.draw(nearly(inputs[changed]))
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    assert_inference_holds(data, "conv2d", *inputs, **attrs)


@pytest.mark.parametrize("name", POOLS)
@given(shapes(2, 2), AREAS, pairs(1, 4), st.none() | pairs(1, 3), pairs(0, 1), st.data())
def test_pools_agree_with_their_references(name, counts, area, size, stride, padding, data):
    attrs = {"kernel_size": size, "stride": stride, "padding": padding}
    attrs["ceil_mode"] = data.draw(st.booleans())
    if name == "max_pool2d":
        attrs["dilation"] = data.draw(pairs(1, 2))
    assert_inference_holds(data, name, data.draw(nearly((*counts, *area))), **attrs)
