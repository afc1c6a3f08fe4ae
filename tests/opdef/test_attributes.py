import math

import numpy as np
import pytest

import gpuops
from gpuops import Attr
from gpuops.opdef.attributes import resolve_attributes

AXIS = int | list[int] | None


def resolve(attr, **given):
    return resolve_attributes("demo", {"a": attr}, given)["a"]


@pytest.mark.parametrize(
    ("type", "given", "kept"),
    [
        (bool, np.True_, True),
        (int, np.int8(3), 3),
        (float, 2, 2.0),
        (float, np.float32(0.5), 0.5),
        (str, "edge", "edge"),
        (np.dtype, "bfloat16", np.dtype("bfloat16")),
        (np.dtype, np.int8, np.dtype("int8")),
        (list[bool], [True, False], (True, False)),
        (list[int], np.arange(2), (0, 1)),
        (list[int], [], ()),
        (list[float], (1, 2.5), (1.0, 2.5)),
        (list[str], ["a"], ("a",)),
        (list[list[int]], [[1, 2], (3,)], ((1, 2), (3,))),
        (AXIS, None, None),
        (AXIS, -1, -1),
        (AXIS, [0, 2], (0, 2)),
        (np.dtype | None, None, None),
    ],
)
def test_values_are_kept_in_plain_form(type, given, kept):
    assert repr(resolve(Attr(type), a=given)) == repr(kept)


@pytest.mark.parametrize(
    ("type", "given"),
    [
        *[(bool, 1), (int, True), (int, 1.0), (int, "1"), (int, None), (float, True)],
        *[(float, "1"), (float, 10**400), (str, b"x"), (np.dtype, "complex64"), (np.dtype, None)],
        *[(list[int], 1), (list[int], [1.5]), (list[str], "ab"), (list[int], {1}), (AXIS, [None])],
        *[(list[list[int]], [1]), (list[int], np.array(1))],
    ],
)
def test_a_mistyped_value_is_refused(type, given):
    with pytest.raises(gpuops.InvalidAttributeError, match="demo: the attribute 'a' must be"):
        resolve(Attr(type), a=given)


def test_a_list_past_the_limit_is_refused_unread():
    assert len(resolve(Attr(list[int]), a=range(4096))) == 4096
    for given in (range(4097), range(10**30), [range(4000)] * 4000, np.broadcast_to(0, 10**12)):
        with pytest.raises(gpuops.InvalidAttributeError, match="holds more than 4,096 items"):
            resolve(Attr(list[int] | list[list[int]]), a=given)


@pytest.mark.parametrize(
    ("attr", "good", "bad", "rule"),
    [
        (Attr(int, minimum=1), 1, 0, "must be at least 1, but is 0"),
        (Attr(int, maximum=1), 1, 2, "must be at most 1"),
        (Attr(float, above=0), 1e-300, 0.0, "must be above 0"),
        (Attr(float, above=0), 1.0, math.nan, "must be above 0"),
        (Attr(float, below=math.inf), 1.0, math.inf, "must be finite"),
        (Attr(list[list[int]], minimum=0), ((0,),), [[0], [-1]], "must be at least 0"),
        (Attr(AXIS, minimum=0), None, [-1], "must be at least 0"),
        (Attr(str, choices=["a", "b"]), "b", "c", "must be one of a, b"),
        (Attr(np.dtype, choices=["int8"]), np.dtype("i1"), "uint8", "must be one of int8"),
        (
            Attr(list[int], check=lambda v: len(v) == 2, rule="must be a pair"),
            (1, 2),
            [1],
            "a pair",
        ),
    ],
)
def test_rules(attr, good, bad, rule):
    assert resolve(attr, a=good) == good
    with pytest.raises(gpuops.InvalidAttributeError, match=rule):
        resolve(attr, a=bad)


def test_an_attribute_has_a_default_or_is_required():
    assert resolve(Attr(int, 3)) == 3
    assert resolve(Attr(AXIS, default=None)) is None
    with pytest.raises(gpuops.InvalidAttributeError, match=r"'a' \(int\) is required"):
        resolve(Attr(int))


def test_an_unknown_attribute_suggests_the_nearest():
    with pytest.raises(
        gpuops.InvalidAttributeError, match="no attribute 'scal'; did you mean 'scale'"
    ):
        gpuops.create("cos_sim", scal=2)


def test_attributes_cannot_be_changed_past_their_checks():
    op = gpuops.create("cos_sim", scale=3.3)
    assert op.attrs == {"scale": 3.3, "eps": 1e-8}
    with pytest.raises(TypeError):
        op.attrs["scale"] = -1


def test_the_suite_tries_the_default_then_examples_then_choices():
    assert Attr(str, "b", choices=["a", "b", "c"], examples=["c"]).samples == ("b", "c", "a")


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda: Attr(dict), "cannot have the type"),
        (lambda: Attr(list), "cannot have the type"),
        (lambda: Attr(str, minimum=0), "cannot have bounds"),
        (lambda: Attr(int, 0, minimum=1), "the default must be at least 1"),
        (lambda: Attr(int, examples=["x"]), "the example must be int"),
    ],
)
def test_a_bad_declaration_is_refused(declare, reason):
    with pytest.raises(gpuops.GpuopsError, match=reason):
        declare()
