import itertools
import shlex

import numpy as np
import pytest

import gpuops
from gpuops.catalog import REGISTRY
from gpuops.harness.layouts import LAYOUTS
from gpuops.jobs.selection import select_cases
from gpuops.numerics.distributions import specials
from gpuops.numerics.dtypes import bits
from gpuops.validation.cases import cases_for, swapped
from gpuops.validation.tiers import TIERS

QUICK = select_cases([], "quick", [])


def quick(name, dtype=None):
    chosen = [case for case in QUICK if case.operator.name == name and not case.gradient_of]
    return [case for case in chosen if dtype is None or case.dtype == dtype]


def as_run(cases):
    return [*cases, *(swapped(case) for case in cases if case.is_swappable)]


def test_the_quick_tier_covers_every_operator_and_dtype():
    declared = {(name, each) for name in gpuops.operators() for each in REGISTRY.find(name).dtypes}
    assert {(case.operator.name, case.dtype) for case in QUICK} == declared


def test_the_full_tier_contains_it_and_sweeps_the_narrow_dtypes():
    full = select_cases(["exp", "add", "cos_sim"], "full", [])
    assert {case.id for name in ("exp", "add", "cos_sim") for case in quick(name)} < {
        case.id for case in full
    }
    sweeps = {(c.operator.name, c.dtype.name): c.draw(0) for c in full if c.data.label == "every"}
    for name, dtype in itertools.product(["exp", "add"], ["float16", "bfloat16"]):
        assert all(np.unique(bits(x)).size == 2**16 for x in sweeps[name, dtype].values())
    assert len(set(zip(*(x.flat for x in sweeps["add", "int8"].values()), strict=True))) == 2**16


@pytest.mark.parametrize("name", ["exp", "add", "cos_sim"])
def test_shapes_include_empty_rank_8_and_the_edges(name):
    edges = {(edge + step,) for edge in (16, 32, 256, 4096) for step in (-1, 0, 1)}
    shapes = {case.shapes[0] for case in quick(name)}
    assert {(0,), (2, 0, 3), *edges} <= shapes
    assert max(map(len, shapes)) == 8
    assert (() in shapes) == (name != "cos_sim")


def test_each_operand_gets_each_layout_and_each_input_is_the_output():
    cases = as_run(quick("subtract"))
    for name in ("x", "y", "out"):
        expected = set(LAYOUTS) - ({"broadcast"} if name == "out" else set())
        assert {case.layout for case in cases if case.laid_out == name} | {"contiguous"} == expected
    assert {case.in_place for case in cases} == {None, "x", "y"}
    assert {((4, 5), ()), ((), (4, 5)), ((4, 1), (4, 5))} < {case.shapes for case in cases}


def test_division_is_checked_on_1_to_5_and_on_the_full_range():
    usual = [case for case in quick("divide") if case.data.label == "uniform_1_5"]
    assert {((4, 5), (4, 5)), ((4, 1), (1, 5))} <= {case.shapes for case in usual}
    for case in usual:
        assert all(((x >= 1) & (x <= 5)).all() for x in case.draw(0).values())
    labels = {case.data.label for case in quick("divide", "float32")}
    assert {"signed_log_uniform", "bits", "special"} < labels


def test_select_is_checked_with_both_kinds_of_condition():
    kinds = {(len(c.shapes[0]), c.dtypes[0].name) for c in quick("select") if len(c.shapes[1]) == 2}
    assert kinds == set(itertools.product([1, 2], ["bool", "uint8"]))
    mask = next(case for case in quick("select") if case.dtypes[0] == "uint8").draw(0)["cond"]
    assert 0.4 < np.mean(mask == 0) < 0.6
    assert {2, 128} < set(mask.flat)


def drawn(name, dtype, label):
    return next(case for case in quick(name, dtype) if case.data.label == label).draw(5).values()


def test_special_values_meet_in_every_combination():
    pairs = set(zip(*(bits(x).flat for x in drawn("add", "float32", "special")), strict=True))
    assert pairs == set(itertools.product(bits(specials(np.dtype("float32"))), repeat=2))


def test_kinks_join_them_with_their_neighbours():
    (x,), six = drawn("relu6", "float32", "special"), np.float32(6)
    assert {np.nextafter(six, 0), six, np.nextafter(six, 9)} < set(x.flat)
    _, counts = drawn("bitwise_left_shift", "int64", "special")
    assert {-1, 63, 64, 65, 2**32} < set(counts.flat)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "int64", "uint8"])
def test_inputs_that_depend_on_one_another(dtype):
    x, y = drawn("less", dtype, "ties")
    assert min(np.mean(x < y), np.mean(x == y), np.mean(x > y)) > 0.2
    x, low, high = drawn("clip", dtype, "ordered")
    assert (low <= high).all()
    assert min(np.mean(x < low), np.mean((low < x) & (x < high)), np.mean(x > high)) > 0.1


def test_a_joint_domain_holds_under_broadcasting_and_in_every_layout():
    def draw(rng, shapes, dtypes):
        x = rng.integers(0, 50, shapes[0])
        return x, x + 1 if shapes[0] == shapes[1] else np.full(shapes[1], 51)

    operator = declare(inputs=["x", "y"], domain=gpuops.Joint("rising", draw), domain_only=True)
    for case in cases_for(operator, TIERS["quick"]):
        assert np.less(*case.draw(0).values()).all(), case.id
        assert not case.is_swappable


def test_data_depends_on_the_seed_the_id_and_the_position_alone(python):
    case = next(case for case in quick("add") if case.shapes == ((33,), (33,)))
    x, y = (each.tobytes().hex() for each in case.draw(7).values())
    assert len({x, y, case.draw(8)["x"].tobytes().hex()}) == 3
    script = f"""from gpuops.jobs.selection import select_cases
print(select_cases([], "full", ["{case.id}"])[0].draw(7)["y"].tobytes().hex())"""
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


def test_examples_of_the_operator_replace_those_of_its_attributes():
    attrs = {"a": gpuops.Attr(int), "b": gpuops.Attr(int, 0, examples=[9])}
    cases = cases_for(declare(attrs=attrs, examples=[{"a": 1}, {"a": 2, "b": 3}]), TIERS["quick"])
    assert {tuple(case.op.attrs.values()) for case in cases} == {(1, 0), (2, 3)}
    with pytest.raises(gpuops.UsageError, match="needs examples="):
        cases_for(declare(attrs=attrs), TIERS["quick"])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"domain": {"y": gpuops.normal()}}, "names 'y', which is no input"),
        ({"domain": {"x": (0, 1)}}, "must be a distribution"),
        ({"kinks": [np.nan]}, "finite numbers"),
        ({"commutative": True}, "two inputs"),
        ({"reference_in": "extnded"}, "did you mean 'extended'"),
        ({"inputs": ["dout"]}, "expressions use the names"),
        ({"output": "n", "attrs": {"n": gpuops.Attr(int, 0)}}, "must be a dtype attribute"),
    ],
)
def test_bad_declarations(fields, reason):
    with pytest.raises(gpuops.UsageError, match=reason):
        declare(**fields)
