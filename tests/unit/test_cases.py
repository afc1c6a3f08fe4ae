import itertools
import shlex

import numpy as np
import pytest

import gpuops
from gpuops.catalog import REGISTRY
from gpuops.numerics.distributions import specials
from gpuops.numerics.dtypes import bits
from gpuops.suite.selection import select_cases
from gpuops.validation.cases import cases_for
from gpuops.validation.layouts import LAYOUTS
from gpuops.validation.runner import draw_inputs
from gpuops.validation.shapes import TIERS

QUICK = select_cases([], "quick", [])


def quick(name, dtype="float32"):
    return [case for case in QUICK if case.operator.name == name and case.dtype == dtype]


def test_the_quick_tier_covers_every_operator_and_dtype_and_the_full_tier_covers_it():
    declared = {(name, each) for name in gpuops.operators() for each in REGISTRY.find(name).dtypes}
    assert {(case.operator.name, case.dtype) for case in QUICK} == declared
    assert {case.id for case in QUICK} < {case.id for case in select_cases([], "full", [])}


def test_shapes_include_rank_0_empty_rank_8_and_the_edges():
    edges = {(edge + step,) for edge in (16, 32, 256, 4096) for step in (-1, 0, 1)}
    shapes = {case.shapes[0] for case in quick("exp")}
    assert {(), (0,), (2, 0, 3), *edges} <= shapes
    assert max(map(len, shapes)) == 8


def test_each_operand_gets_each_layout_and_each_input_is_the_output():
    cases = quick("add")
    for name in ("x", "y", "out"):
        expected = set(LAYOUTS) - ({"broadcast"} if name == "out" else set())
        assert {case.layout for case in cases if case.laid_out == name} | {"contiguous"} == expected
    assert {case.in_place for case in cases} == {None, "x", "y"}


def test_division_is_checked_on_1_to_5_and_on_the_full_range():
    usual = [case for case in quick("divide") if case.data.label == "uniform_1_5"]
    assert {((4, 5), (4, 5)), ((4, 1), (1, 5))} <= {case.shapes for case in usual}
    for case in usual:
        assert all(((x >= 1) & (x <= 5)).all() for x in draw_inputs(case, 0).values())
    assert {"signed_log_uniform", "bits", "special"} < {case.data.label for case in quick("divide")}


def test_select_is_checked_with_both_kinds_of_condition():
    cases = [case for case in quick("select") if case.shapes[1] == (70, 64)]
    kinds = {(case.shapes[0], case.dtypes[0].name) for case in cases}
    assert kinds == set(itertools.product([(70, 64), (70,)], ["bool", "uint8"]))
    mask = draw_inputs(next(case for case in cases if case.dtypes[0] == "uint8"), 0)["cond"]
    assert 0.4 < np.mean(mask == 0) < 0.6
    assert {2, 128} < set(mask.flat)


def test_special_values_meet_in_every_combination():
    (case,) = (case for case in quick("add") if case.data.label == "special")
    pairs = set(zip(*(bits(x).flat for x in draw_inputs(case, 5).values()), strict=True))
    assert pairs == set(itertools.product(bits(specials(np.dtype("float32"))), repeat=2))


def test_data_depends_on_the_seed_the_id_and_the_position_alone(python):
    case = next(case for case in quick("add") if case.shapes == ((33,), (33,)))
    x, y = (each.tobytes().hex() for each in draw_inputs(case, 7).values())
    assert len({x, y, draw_inputs(case, 8)["x"].tobytes().hex()}) == 3
    script = f"""from gpuops.suite.selection import select_cases
from gpuops.validation.runner import draw_inputs
print(draw_inputs(*select_cases([], "full", ["{case.id}"]), 7)["y"].tobytes().hex())"""
    assert python("-c", script, PYTHONHASHSEED="99").stdout.strip() == y


def declare(**fields):
    common = {"inputs": ["x"], "dtypes": ["int8"], "tolerance": gpuops.Tolerance()}
    return gpuops.Elementwise("demo", "x", reference=lambda x, **_: x, **common | fields)


def test_ids_are_safe_in_a_shell_and_lose_no_example():
    texts = ["a b", "a_b", "$(rm -rf)", "<b>", "é", "", "None"]
    attrs = {
        "text": gpuops.Attr(str | None, "plain", examples=[*texts, None]),
        "axes": gpuops.Attr(int | list[int], examples=[1, [1], [], [1, 2], [12]]),
    }
    domain = [gpuops.Distribution("same name", gpuops.integers().draw)] * 2
    cases = cases_for(declare(attrs=attrs, domain=domain), TIERS["quick"])
    assert all(shlex.quote(case.id) == case.id for case in cases + QUICK)
    assert len({case.attrs for case in cases}) == 1 + 8 + 4
    assert len({case.data.label for case in cases}) == 5


def test_a_declaration_can_fix_the_shapes_and_keep_to_its_domain():
    operator = declare(shapes=[[(2, 2)], [(3, 3)]], domain=gpuops.uniform(1, 2), domain_only=True)
    cases = cases_for(operator, TIERS["full"])
    assert {case.shapes for case in cases} == {((2, 2),), ((3, 3),)}
    assert {case.data.label for case in cases} == {"uniform_1_2"}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"attrs": {"n": gpuops.Attr(int)}}, "needs examples="),
        ({"shapes": []}, "declares no shapes"),
    ],
)
def test_an_operator_with_nothing_to_try_is_an_error_and_not_a_pass(fields, reason):
    with pytest.raises(gpuops.UsageError, match=reason):
        cases_for(declare(**fields), TIERS["quick"])
