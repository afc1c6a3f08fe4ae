"""`gpuops crosscheck tensor-cores`, with a stand-in where the GPU would be."""

import json
import re
import shlex

import pytest

from gpuops.errors import UsageError
from gpuops.jobs.crosscheck_cases import CaseFilter
from tests.reporting import stand_in

LOAD = "--load", stand_in.__file__
HALVES = "tensor-cores/float16/mma.m16n8k16.row.col.f32.f16.f16.f32"


def test_an_older_card_is_held_to_its_own_arithmetic_and_instructions(
    command, in_process, tmp_path
):
    cases = f"--case={HALVES}/*", "--case=tensor-cores/*/[ls][dt]matrix.m8n8.x4.trans*"
    words = "crosscheck", *cases, "--save=record.json", *LOAD
    result = command(*words, STAND_IN="", STAND_IN_FOR="cpu:sm_80")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "9 identical, 0 explained, 0 unexplained" in result.stdout  # it has no stmatrix

    path = tmp_path / "record.json"
    record = json.loads(path.read_text())
    assert record["cpu"] == "cpu:sm_80"
    for change, wanted, words in [
        ({}, 0, "9 identical"),
        ({"cpu": "cpu"}, 1, f"UNEXPLAINED {HALVES}/"),
        ({"seed": 1}, 3, "9 stale"),
        ({"cpu": "cuda"}, 2, "its CPU device is none of"),
        ({"entries": [record["entries"][0] | {"outputs": []}]}, 2, "is damaged"),
    ]:
        path.write_text(json.dumps(record | change))
        status, out, errors = in_process("crosscheck", "--replay", path)
        assert (status, words in out + errors) == (wanted, True)


def test_one_wrong_bit_is_shown_with_the_operands_that_gave_it(command):
    result = command("crosscheck", f"--case={HALVES}/normal", *LOAD, STAND_IN="keeps a bit less")
    assert result.returncode == 1
    rows = dict(re.findall(r"^    (\S.*?) +(0x.*)", result.stdout, re.MULTILINE))
    counts = {label: len(bits.split()) for label, bits in rows.items()}
    assert counts == {"A's row": 16, "B's column": 16, "C": 1, "CPU device": 1, "GPU": 1}
    assert int(rows["CPU device"], 16) - int(rows["GPU"], 16) == 1
    rerun = shlex.split(re.search(r"rerun: gpuops (.*)", result.stdout)[1])
    assert command(*rerun, STAND_IN="").returncode == 0


def test_a_hopper_card_is_held_to_wgmma(command):
    case = "--case=tensor-cores/*/wgmma.mma_async.m64n8k32.f32.e4m3.e5m2/*"
    result = command("crosscheck", case, *LOAD, STAND_IN="")
    assert "8 identical, 0 explained, 0 unexplained" in result.stdout, result.stdout


def chosen(patterns=(), dtypes=(), ids=()):
    found = CaseFilter(patterns, dtypes, ids, ()).ids_in("quick")
    return {"/".join(id.split("/")[:2]) for id in found}


def test_they_are_chosen_like_an_operators_cases():
    assert chosen(["tensor-cores"], ["float8_e5m2"]) == {"tensor-cores/float8_e5m2"}
    assert chosen(["abs"], ["bfloat16"]) == {"abs/bfloat16"}
    assert chosen(["t*[hs]"], ["bfloat16"]) == {"tanh/bfloat16", "tensor-cores/bfloat16"}
    assert chosen(ids=["abs/int8/*", f"{HALVES}/tiny"]) == {"abs/int8", "tensor-cores/float16"}
    for patterns, id in [("abs", f"{HALVES}/tiny"), ("*", HALVES), ("tensor-cores", "abs/*")]:
        with pytest.raises(UsageError, match="there is no case"):
            chosen([patterns], ids=[id])
