"""Faults planted in the kernels' own source, which the quick tier's cases must find."""

import shutil
from functools import cache
from pathlib import Path

import pytest

import gpuops
from gpuops.catalog import transformer
from gpuops.catalog.transformer import cross_entropy, rope
from gpuops.catalog.transformer.attention import kernels
from gpuops.devices.discovery import get_device
from gpuops.jobs.selection import select_cases
from gpuops.validation.runner import run_case

FOLDER = Path(transformer.__file__).parent

# The cases, the file, its right text and the wrong one.
FAULTS = {
    "the peak starts at a finite mask": (
        "attention/bfloat16/*/far_below",
        "attention/problem.cuh",
        "Real(__int_as_float(0xff800000))",
        "Real(-5e4f)",
    ),
    "one row's total misses the new peak": (
        "attention/float16/*/rising",
        "attention/tensor_cores.cuh",
        "totals[band][2 * half] *= rescale",
        "totals[band][2 * half] *= row == 1 ? 1 : rescale",
    ),
    "one key of padding counts": (
        "attention/bfloat16/1x1x35x72*",
        "attention/tensor_cores.cuh",
        "keys = problem.keys - first_key",
        "keys = problem.keys - first_key + 1",
    ),
    "float32 weights keep 16 bits": (
        "attention/float32/*/v_uniform_0_2",
        "attention/plain.cuh",
        "exp((dots[j] - origin) * problem.factor);",
        "__int_as_float(__float_as_int(exp((dots[j] - origin) * problem.factor)) & ~255);",
    ),
    "dk skips a tile under the mask": (
        "attention/float32/*/grad:k",
        "attention/gradient.cuh",
        "!owns_queries ? part.row : 0",
        "!owns_queries ? part.row + part.row / ROWS : 0",
    ),
    "a frequency is rounded to float32": (
        "rope/float32*/positions_far",
        "rope.cu",
        "fraction_of(turns.high) +",
        "fraction_of(float(turns.high)) +",
    ),
    "a confident loss is rounded against 1": (
        "cross_entropy/float32*/confident",
        "cross_entropy.cu",
        "gap == 0 ? others : total - 1",
        "total - 1",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails(fault, tmp_path, monkeypatch):
    glob, file, right, wrong = FAULTS[fault]
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    text = (tmp_path / file).read_text()
    assert text.count(right) == 1
    (tmp_path / file).write_text(text.replace(right, wrong))
    for module in (kernels, rope, cross_entropy):
        moved = tmp_path / Path(module.__file__).relative_to(FOLDER)
        monkeypatch.setattr(module, "__file__", str(moved))
        monkeypatch.setattr(module, "_kernel", cache(module._kernel.__wrapped__))

    cases = select_cases([glob.partition("/")[0]], "quick", [glob])
    with pytest.raises(gpuops.ValidationError, match=r"elements? (is|are) wrong"):
        [run_case(case, get_device("cpu"), seed=0) for case in cases]
