from dataclasses import replace

import pytest

import gpuops
from gpuops.catalog import REGISTRY
from gpuops.jobs.selection import select_cases
from gpuops.validation.cases import cases_for
from gpuops.validation.coverage import missing_cases
from gpuops.validation.tiers import TIERS

ADD = REGISTRY.find("add")


def gaps(keep, tier="quick", name="add"):
    cases = filter(keep, select_cases([name], tier, []))
    return missing_cases([REGISTRY.find(name)], list(cases), TIERS[tier])


@pytest.mark.parametrize("name", gpuops.operators())
def test_any_one_operator_is_a_selection_that_passes(name):
    assert gaps(lambda _: True, name=name) == []


@pytest.mark.parametrize("name", ["abs", "less", "where", "astype", "dequantize", "fuse_mul_add4"])
def test_in_the_full_tier_too(name):
    assert gaps(lambda _: True, "full", name) == []


def test_an_operator_a_dtype_or_a_gradient_without_a_case_is_named():
    assert gaps(lambda case: 0 in case.shapes[0]) == ["add has no case with any elements"]
    assert gaps(lambda case: case.dtype != "int16") == ["add has no case for int16"]
    assert gaps(lambda case: (case.dtype.name, case.gradient_of) != ("float64", "y")) == [
        "add's gradient for y has no case for float64"
    ]


def test_a_variant_without_a_case_is_named():
    def is_dense(case):
        return case.layout == "contiguous" and len(set(case.shapes)) == 1

    assert gaps(lambda case: case.dtype.itemsize != 1 or is_dense(case)) == [
        f"no case takes the {path} path with 32-bit indices, 1-byte elements and 2 input(s)"
        for path in ("broadcast", "strided")
    ]
    (gap,) = gaps(lambda c: (c.dtype.itemsize, c.index_bits, c.layout) != (8, 64, "padded"), "full")
    assert "broadcast path with 64-bit indices, 8-byte elements" in gap


def test_a_path_that_one_dtype_of_a_template_misses_is_named():
    found = gaps(lambda e: e.dtype != "int8" or max((0, *e.shapes[0])) < 32, name="permute_dims")
    assert "no case takes permute_dims's tiled path with int8 and 32-bit indices" in found
    assert all("with int8 " in each for each in found)


def test_the_gate_goes_by_the_engines_choice_and_not_by_a_layouts_name():
    flat = ((175,), (175,))  # padding a single row changes nothing
    cases = [replace(case, shapes=flat) for case in cases_for(ADD, TIERS["quick"])]
    cases = [case for case in cases if case.layout != "broadcast"]
    assert sum("broadcast path" in gap for gap in missing_cases([ADD], cases, TIERS["quick"])) == 4


MODULE = """import gpuops
gpuops.register(gpuops.Elementwise("same", "x", inputs=["x"], dtypes=["float32", "int8"],
    reference=lambda x: x, tolerance=gpuops.Tolerance(), {}))
"""


@pytest.mark.parametrize("extra", [["-n", "2"], ["-k", "coverage"]], ids=" ".join)
def test_it_fails_under_xdist_and_whatever_is_deselected(extra, python, tmp_path):
    examples = "examples=lambda dtype: [{}] * (dtype != 'int8')"
    (tmp_path / "mine.py").write_text(MODULE.format(examples))
    options = ["--gpuops-load=mine.py", "--gpuops-operator=same", "-p", "gpuops.pytest_plugin"]
    result = python("-m", "pytest", "--pyargs", "gpuops.suite", *options, *extra)
    assert result.returncode == 1
    assert "same has no case for int8" in result.stdout
    assert "1 failed" in result.stdout


def test_an_operator_with_nothing_to_try_fails_with_a_command_to_rerun(python, tmp_path):
    (tmp_path / "mine.py").write_text(MODULE.format("shapes=[]"))
    result = python("-m", "gpuops", "validate", "sam?", "--load", "mine.py")
    assert result.returncode == 1
    assert "same has no case with any elements" in result.stdout
    assert "validate 'sam?' --seed 0" in result.stdout


@pytest.mark.parametrize(("is_built_in", "status"), [(True, 1), (False, 0)])
def test_an_undeclared_gradient_fails_a_built_in_and_is_a_note_to_a_user(
    is_built_in, status, python, tmp_path
):
    adopt = "from gpuops import catalog\ncatalog.BUILT_IN += (catalog.REGISTRY.find('same'),)"
    (tmp_path / "mine.py").write_text(MODULE.format("") + adopt * is_built_in)
    result = python("-m", "gpuops", "validate", "same", "--load", "mine.py")
    assert result.returncode == status
    assert "same takes floats, but has neither a gradient nor a NoGradient" in result.stdout
