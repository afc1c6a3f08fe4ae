"""Files that know nothing of gpuops, through its commands."""

import shutil
from pathlib import Path

import pytest
import triton

HERE = Path(__file__).parent
BUGS = {
    "missing_load_mask": ("out-of-bounds", "'x'", "tl.load(x + i) * 2", "`mask=`"),
    "missing_store_mask": ("race", "'out'", "tl.store(out + at,", "`mask=`"),
    "race_between_programs": ("race", "'out'", "tl.load(out) +", "`tl.atomic_add`"),
    "empty_for_zeros": ("uninitialised", "'out'", "tl.atomic_add(out,", "`torch.zeros`"),
}
EACH_BUG = f"""
import contextlib, bugs
for name in {[*BUGS]}:
    with contextlib.suppress(Exception):
        getattr(bugs, name)()
"""


def test_everyday_kernels_pass_unchanged(python, tmp_path):
    for name in ("everyday_tests.py", "triton_kernels.py"):
        shutil.copy(HERE / name, tmp_path)
    result = python("-m", "gpuops", "run", "-m", "pytest", "-q", "everyday_tests.py")
    failed = {line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAILED")}
    # Triton 3.6 rounds twice on the way to fp8, as it would on a GPU.
    rounded_twice = ["e4m3", "e5m2"] if triton.__version__.startswith("3.6") else []
    assert failed == {f"everyday_tests.py::test_kernel[fp8_{kind}]" for kind in rounded_twice}
    assert f"{29 - len(failed)} passed" in result.stdout
    assert "33 launches checked on the CPU device, no faults" in result.stderr


@pytest.mark.parametrize("folder", ["original", "copy that finds Triton's cache warm"])
def test_each_planted_bug_is_reported_with_its_line_and_parameter(run, tmp_path, folder):
    (tmp_path / folder).mkdir()
    lines = Path(shutil.copy(HERE / "triton_bugs.py", tmp_path / folder / "bugs.py")).read_text()
    result = run(f"import sys; sys.path.append({folder!r})" + EACH_BUG)
    shutil.rmtree(tmp_path / folder)
    assert result.returncode == 1
    reports = result.stderr.split("FAILED ")[1:]
    for report, (kind, parameter, code, hint) in zip(reports, BUGS.values(), strict=True):
        number, line = next(pair for pair in enumerate(lines.split("\n"), 1) if code in pair[1])
        assert report.startswith(kind)
        assert f"of argument {parameter}" in report
        assert f"at bugs.py:{number}: {line.strip()}" in report
        assert hint in report.partition("hint:")[2]


def test_what_goes_unchecked_is_in_the_summary_though_pytest_captures_output(python, tmp_path):
    (tmp_path / "test_it.py").write_text("def test(): import triton")
    result = python("-m", "gpuops", "run", "-m", "pytest", TRITON_INTERPRET="1")
    assert "gpuops: warning: TRITON_INTERPRET is set" in result.stderr
    assert result.returncode == 3


def test_pytorch_alone_does_not_import_triton(run):
    text = "import sys, torch; print(torch.ones(1).cuda().device, 'triton' in sys.modules)"
    assert run(text).stdout == "cuda:0 False\n"
