"""`gpuops run`, with kernels that need no other library."""

import pytest

from gpuops.errors import UsageError
from gpuops.frontends.waivers import parse_waiver

KERNELS = "from tests.frontends.kernels import *\n"
CAUGHT = KERNELS + "try: {}()\nexcept Exception: pass\n"


def verdict(result):
    return result.returncode, result.stderr.splitlines()[-1].removeprefix("gpuops: ")


def test_a_program_runs_as_under_python_and_its_launches_are_counted(run):
    text = KERNELS + "import sys; right(); right(); print(__name__, sys.argv)"
    result = run(text, "--device", "cpu:sm_80", arguments=["--help", "-m", "a b"])
    assert result.stdout == "__main__ ['program.py', '--help', '-m', 'a b']\n"
    assert "kernels run on the CPU device, cpu:sm_80" in result.stderr.splitlines()[0]
    assert verdict(result) == (0, "2 launches checked on the CPU device, no faults")


@pytest.mark.parametrize(
    ("ending", "status"), [("pass", 3), ("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)]
)
def test_a_run_with_no_launch_is_never_green_and_loads_no_library(run, ending, status):
    heavy = "{'numpy', 'torch', 'triton', 'cupy'}"
    result = run(f"import os, sys; print({heavy} & set(sys.modules), flush=True); {ending}")
    assert (result.returncode, result.stdout) == (status, "set()\n")
    assert "no kernel was launched" in result.stderr


def test_a_fault_is_shown_with_its_line_and_the_programs_own_frames(run):
    result = run(KERNELS + "overrun()")
    assert result.returncode == 1
    summary = result.stderr.partition("FAILED out-of-bounds in fill\n")[2]
    assert "kernel.cu:2" in summary
    assert "in overrun" in result.stderr
    assert "emulator" not in result.stderr


def test_a_fault_counts_though_it_is_caught_in_a_thread_of_a_child_that_exits_at_once(
    run, tmp_path
):
    child = (
        "import os, threading\nt = threading.Thread(target=race); t.start(); t.join(); os._exit(0)"
    )
    (tmp_path / "child.py").write_text(KERNELS + child)
    result = run("import subprocess, sys; subprocess.run([sys.executable, 'child.py'], check=True)")
    assert "FAILED race in count<1>" in result.stderr
    assert verdict(result) == (1, "1 launch checked on the CPU device, 1 fault")


def test_a_kernel_that_cannot_run_is_neither_a_fault_nor_a_pass(run):
    result = run(CAUGHT.format("unsupported") + "right()")
    assert "NOT RUN unsupported in texture" in result.stderr
    assert result.returncode == 3


def test_a_waived_race_lets_the_kernel_finish_and_is_shown_with_its_reason(run, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.gpuops.waive]\n"fill:race" = "stale"')
    result = run(KERNELS + "race(); race()", "--waive", "count:race: counts may be lost")
    assert "WAIVED count:race: counts may be lost" in result.stderr
    assert "this waiver matched nothing: fill:race: stale" in result.stderr
    assert verdict(result) == (0, "2 launches checked on the CPU device, no faults, 1 waived")


def test_a_waiver_covers_no_other_kernel_and_no_other_kind(run):
    waivers = ["fill:race: why", "count:uninitialised: why", "fill:out-of-bounds: it is expected"]
    text = CAUGHT.format("race") + CAUGHT.format("overrun") + "else: print('not raised')"
    result = run(text, *(f"--waive={waiver}" for waiver in waivers), GPUOPS_DEVICE="cuda")
    assert verdict(result) == (1, "2 launches checked on the CPU device, 1 fault, 1 waived")
    assert not result.stdout


@pytest.mark.parametrize("text", ["count", "count:race", "count:race: ", ":race: why", "k:rase: x"])
def test_a_waiver_needs_a_kernel_a_kind_and_a_reason(text):
    with pytest.raises(UsageError, match=r"KERNEL:KIND: REASON|did you mean 'race'"):
        parse_waiver(text)


def test_a_run_without_the_sanitizer_says_so(run):
    result = run(KERNELS + "race()", GPUOPS_SANITIZER="0")
    assert verdict(result) == (0, "1 launch ran unsanitized on the CPU device, no faults")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["pytest"], "put -m"), (["--device", "cuda", "x.py"], "not on 'cuda'")],
)
def test_a_mistake_is_named(python, arguments, cause):
    result = python("-m", "gpuops", "run", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr
