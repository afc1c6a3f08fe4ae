"""The full tier builds what it runs for sm_90. CI cannot afford it whole, so these sample it."""

import pytest

import gpuops
from gpuops.core.kernel import recording
from gpuops.devices.discovery import get_device
from gpuops.emulator.options import launching
from gpuops.engines.elementwise import bind_copy
from gpuops.jobs.selection import select_cases
from gpuops.validation.runner import run_case
from tests.helpers import builds_for_sm_90


@pytest.mark.parametrize("name", gpuops.operators())
def test_every_operator_builds_in_its_widest_dtype(name):
    case = max(select_cases([name], "quick", []), key=lambda each: each.dtype.itemsize)
    with recording() as kernels, launching(assemble=True):
        run_case(case, get_device("cpu"), seed=0)
    assert builds_for_sm_90(kernels[0].module.program.source)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "padded", "transposed"])
def test_the_copies_that_plans_add_build_too(layout, dtype, make_tensor):
    source, target = make_tensor((5, 32), dtype, layout=layout), make_tensor((5, 32), dtype)
    assert builds_for_sm_90(bind_copy(source, target).module.program.source)


def test_each_tier_fails_a_users_kernel_that_only_the_assembler_rejects(python, tmp_path):
    (tmp_path / "mine.py").write_text(
        """import gpuops
gpuops.register(gpuops.Elementwise("mine", "f(x)", inputs=["x"], dtypes=["int32"], shapes=[[(9,)]],
    preamble='int f(int x) { if (x == 77) asm volatile("bar.sync 99;"); return x; }',
    reference=lambda x: x, tolerance=gpuops.Tolerance()))"""
    )
    command = ["-m", "gpuops", "validate", "mine", "--load", "mine.py", "--device", "cpu"]
    for tier in ("quick", "full"):
        result = python(*command, "--tier", tier)
        assert result.returncode == 1
        assert "ptxas" in result.stdout
