"""What `gpuops validate` really hands to a launcher in each tier, whatever the ids say."""

import json
import re

import pytest

from tests.promises.running import HERE, validate

LOAD = f"--load={HERE / 'witnesses.py'}", "-n0"

# For float32 of the shape (5, 35): the strides, and how far the first element is past 256 bytes.
LAYOUTS = {
    "contiguous": [140, 4, 0],
    "offset": [140, 4, 4],
    "padded": [144, 4, 0],
    "sliced": [280, 8, 0],
    "transposed": [4, 20, 0],
    "reversed": [-140, -4, 174 * 4 % 256],
    "broadcast": [0, 4, 0],
}


def seen(outcome, operator):
    return {case: json.loads(e["message"]) for case, e in outcome.failures(operator).items()}


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return validate(tmp_path_factory.mktemp("quick"), "sees_*", *LOAD)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    globs = ["sees_*/every", "sees_a_million/*", "sees_data/int16/*/typical"]
    globs += ["traps/*/5x35/*/index64", "unbuildable/*"]
    cases = [f"--case={each}" for each in globs]
    return validate(tmp_path_factory.mktemp("full"), "--tier=full", *cases, *LOAD)


@pytest.mark.parametrize("layout", list(LAYOUTS)[1:])
def test_each_layout_is_tried_on_each_operand_alone_and_on_all_together(layout, quick):
    found = {case.split("/")[2]: each for case, each in seen(quick, "sees_layouts").items()}
    own, plain = LAYOUTS[layout], LAYOUTS["contiguous"]
    assert found[f"x={layout}"] == {"x": own, "out": plain}
    if layout != "broadcast":
        assert found[f"out={layout}"] == {"x": plain, "out": own}
        assert found[layout] == {"x": own, "out": own}


def test_an_operator_that_is_not_strided_gets_contiguous_tensors_but_not_aligned_ones(quick):
    layouts = {
        tuple(each) for both in seen(quick, "sees_copies").values() for each in both.values()
    }
    assert layouts == {tuple(LAYOUTS["contiguous"]), tuple(LAYOUTS["offset"])}


def test_the_quick_tier_tries_the_awkward_shapes(quick):
    pairs = {tuple(map(tuple, each["shapes"])) for each in seen(quick, "sees_shapes").values()}
    equal = {x for x, y in pairs if x == y}
    assert {(edge + step,) for edge in (16, 32, 256, 4096) for step in (-1, 0, 1)} < equal
    assert {0, 1, 2, 3, 8} <= set(map(len, equal))
    unordered = set(map(frozenset, pairs))  # since each case also runs swapped
    for other in [(4, 1), (5,), ()]:
        assert {(4, 5), other} in unordered
    assert {(4, 1), (1, 5)} in unordered


def test_an_empty_case_passes_without_a_call_of_the_launcher(quick):
    results = quick.results("sees_shapes")
    empty = {case for case in results if re.search(r"[/x,]0[/x,]", case)}
    assert empty
    assert empty == results.keys() - quick.failures("sees_shapes").keys()


def test_data_follows_the_seed_and_not_the_tier_or_the_selection(quick, full, tmp_path):
    before, again = seen(quick, "sees_data"), seen(full, "sees_data")
    case = "int16/4096/contiguous/typical"
    assert before[case] == again[case]
    reseeded = validate(tmp_path, f"--case=sees_data/{case}", "--seed=1", *LOAD)
    assert seen(reseeded, "sees_data")[case]["digest"] != before[case]["digest"]


def test_the_full_tier_contains_the_quick_one_and_adds_a_million_elements(quick, full):
    assert quick.results("sees_a_million").keys() < full.results("sees_a_million").keys()
    assert max(each["size"] for each in seen(full, "sees_a_million").values()) >= 10**6
    assert full.report["tier"] == "full"


def test_the_full_tier_tries_every_16_bit_value_and_every_pair_of_8_bit_ones(full):
    found = seen(full, "sees_data") | seen(full, "sees_pairs")
    counts = {case.split("/")[0]: e["distinct"] for case, e in found.items() if "/every" in case}
    assert counts == dict.fromkeys(["float16", "bfloat16", "int16", "int8"], 65536)


def test_an_index64_case_runs_a_kernel_with_64_bit_indices(full):
    messages = [each["message"] for each in full.results("traps").values()]
    kernels = {re.search(r"in kernel '(\w+)'", each)[1] for each in messages}
    assert len(kernels) >= 3
    assert all(each.endswith("64") for each in kernels), kernels


def test_the_full_tier_fails_a_kernel_that_would_not_build_for_a_gpu(full):
    results = full.results("unbuildable").values()
    assert {(each["verdict"], each["cause"]) for each in results} == {("failed", "compile")}
    assert all("constant" in each["message"] for each in results)
