"""Programs that know nothing of gpuops, under `gpuops run`."""

from pathlib import Path

from gpuops.compiler.cccl import cupy_headers
from tests.frontends.cupy.hiding import WITHOUT_CUPY

PROGRAMS = Path(__file__).with_name("programs")


def test_a_test_file_passes_unchanged(python):
    chosen = [] if cupy_headers() else ["-k", "not complex"]
    result = python("-m", "gpuops", "run", "-m", "pytest", PROGRAMS / "everyday.py", *chosen)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"gpuops: {9 if chosen else 10} launches checked" in result.stderr


def test_a_script_runs_and_is_never_told_of_a_gpu(python):
    result = python("-m", "gpuops", "run", PROGRAMS / "simulation.py")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("gpuops CPU device")
    assert "step: run once on the CPU device, and not timed" in result.stdout


def test_a_refusal_that_is_caught_keeps_the_run_from_being_green(run):
    result = run(
        """from cupyx.scipy.special import erf
import cupy
x = cupy.ElementwiseKernel("T x", "T y", "y = x")(cupy.ones(3))
try: erf(x)
except RuntimeError: pass"""
    )
    assert "cupyx.scipy.special.erf does not run on the CPU device" in result.stderr
    assert result.returncode == 3


def test_cupy_need_not_be_installed_but_for_its_own_types(run):
    result = run(
        f"""{WITHOUT_CUPY}
import cupy
scale = cupy.ElementwiseKernel("T x", "T y", "y = x * T(M_PI)", "scale")
print(scale(cupy.ones(1)))
scale(cupy.ones(1, "float16"))"""
    )
    assert result.stdout == "[3.14159265]\n"
    assert "<cupy/float16.cuh>, so install CuPy for its headers" in result.stderr
