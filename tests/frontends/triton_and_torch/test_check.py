"""`check(..., arrays="torch")`, and PyTorch's functions as references."""

import linecache
import os
import sys
from functools import partial

import numpy as np
import pytest
import torch
from triton.runtime import driver
from typer.testing import CliRunner

import gpuops
from gpuops.checker.arguments import read_options
from gpuops.checker.arrays import as_reference
from gpuops.checker.reference import Reference
from gpuops.cli import app
from gpuops.compiler.cccl import cupy_headers
from gpuops.compiler.driver import probe_driver
from tests.cuda_stand_in import ON_PATH
from tests.frontends.triton_and_torch import checked
from tests.frontends.triton_and_torch.checked import FORM, reference
from tests.helpers import kernel

GELU = """__global__ void gelu(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * normcdff(x[i]);
}"""


def test_a_right_wrapper_passes_in_the_fixture_and_nothing_stays_patched(check_kernel):
    def state():
        return torch.cuda.is_available(), torch.ones(1).is_cuda, driver._active, len(sys.meta_path)

    before = state()
    assert check_kernel(checked.axpy, reference, **FORM).cases > 20
    assert state() == before
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("wrapper", "kind", "smallest"),
    [
        (checked.overruns, "out-of-bounds", 1),
        (checked.stops_short, "unwritten", 6),
        (checked.changes_an_input, "input-changed", 1),
        (checked.forgets_alpha, "wrong-value", 1),
        (checked.reads_unwritten, "uninitialised", 1),
    ],
)
def test_a_bug_is_named_and_shrunk(wrapper, kind, smallest):
    found = gpuops.check(wrapper, reference, **FORM, device="cpu").failures[0]
    assert (found.kind, found.inputs[1].shape) == (kind, (smallest,))
    assert ("checked.py:" in found.message) == (kind in ("out-of-bounds", "uninitialised"))
    code = {"out-of-bounds": "tl.store", "wrong-value": "tl.store", "uninitialised": "tl.load"}
    assert (found.kernel, found.file) == ("axpy_kernel", checked.__file__)
    assert code.get(kind, "def axpy_kernel") in linecache.getline(found.file, found.line)


@pytest.mark.parametrize("dtype", ["bf16", "i8", "f64"])
def test_an_unwritten_end_shows_in_any_dtype_and_through_a_view(dtype):
    def copy_but_the_end(x):
        out = torch.empty(len(x) + 1, dtype=x.dtype)[1:]
        out[:-1] = x[:-1]
        return out

    signature = f"x: {dtype}[3] -> {dtype}[3]"
    report = gpuops.check(copy_but_the_end, torch.clone, signature=signature, arrays="torch")
    assert [found.kind for found in report.failures] == ["unwritten"]


def test_huge_sizes_are_probed_without_their_memory():
    negate = kernel(
        "const float* x, float* y, long long n",
        "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = -x[i];",
    )

    def wrapper(x, copies=False):
        y = torch.zeros_like(x)
        assert isinstance(gpuops.empty(1, "int8"), torch.Tensor)
        negate((len(x) // 256 + 1,), (256,), (x.clone() if copies else x.view(-1), y, len(x)))
        return y

    form = {"signature": "x: f32[N] -> f32[N]", "arrays": "torch", "device": "cpu"}
    assert [found.kind for found in gpuops.check(wrapper, torch.neg, **form).warnings] == [
        "index-overflow"
    ]
    report = gpuops.check(lambda x: wrapper(x, True), torch.neg, **form)
    assert [found.kind for found in report.warnings] == ["not-run"]


def test_what_a_reference_does_is_seen_as_with_numpy():
    def watched(function):
        options = read_options(signature="x: f32[M, N] -> f32[M]", where="N > 0")
        own = Reference(as_reference(function, "torch"), options)
        seen = own.operations([np.array([[1, 2, 4]], "f")])
        return seen.orders, seen.divides, seen.rounds

    assert watched(lambda x: x.amax(1)) == (True, False, False)
    assert watched(lambda x: x.mean(1)) == (False, True, True)


@pytest.mark.parametrize(
    "function", [torch.relu, torch.Tensor.relu, torch.nn.ReLU(), partial(torch.clamp, min=0)]
)
def test_pytorchs_own_functions_get_tensors_unasked(function):
    assert as_reference(function)(np.array([-1.0, 2.0])).tolist() == [0, 2]


def test_the_command_takes_pytorchs_own_functions_and_yours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "gelu.cu").write_text(GELU)
    (tmp_path / "sigmoidal.py").write_text("def silu(x): return x * x.sigmoid()")
    command = ["check", "gelu.cu", "--signature", "x[N] -> y[N]", "--where", "N < 9", "--reference"]
    right = CliRunner().invoke(app, [*command, "torch.nn.functional:gelu"])
    assert right.exit_code == 0, right.output
    wrong = CliRunner().invoke(app, [*command, "sigmoidal.py:silu", "--torch"])
    assert "FAILED wrong-value" in wrong.output


def test_cupy_and_pytorch_share_memory(python, tmp_path):
    (tmp_path / "both.py").write_text(
        """import cupy, torch
double = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
last = cupy.RawKernel('extern "C" __global__ void last(float* x) { x[3] = x[2] + 1; }', "last")
x = torch.empty(4, device="cuda")
shared = cupy.from_dlpack(x)
x[:2] = 1
double(shared[:1], cupy.asarray(x[2:3]))
last((1,), (1,), (x.data_ptr(),))
print(x.tolist(), torch.from_dlpack(shared[1:]).tolist())
last((1,), (1,), (x[1:].data_ptr(),))"""
    )
    result = python("-m", "gpuops", "run", "both.py")
    assert result.stdout == "[1.0, 1.0, 2.0, 3.0] [1.0, 2.0, 3.0]\n", result.stderr
    assert "FAILED out-of-bounds in last" in result.stderr


# The stand-in's memory is the host's, so the front ends can play PyTorch and Triton on it.
ON_THE_STAND_IN = """
from gpuops.frontends.patching import FRONT_ENDS, front_ends
from gpuops.frontends.torch.launchers import torch_on
if not torch.cuda.is_available():
    try: torch_on(gpuops.devices.discovery.get_device("cuda"), is_sampled=False)
    except gpuops.DeviceError as error: assert "Install a CUDA build" in str(error)
    else: raise AssertionError
def from_dlpack(array):
    start = array.data.ptr - array.data.mem.ptr
    return torch.asarray(array.data.mem.buffer.bytes[start : start + array.nbytes])
torch.from_dlpack = from_dlpack
playing = front_ends("cpu", {name: FRONT_ENDS[name] for name in ("torch", "triton")})
playing.__enter__()
"""


@pytest.mark.skipif(not cupy_headers(), reason="needs CuPy")
def test_for_a_gpu_a_wrapper_is_sanitized_first(python, monkeypatch):
    has_gpu = (found := probe_driver()) and found.devices
    if not has_gpu:
        monkeypatch.setenv("PYTHONPATH", str(ON_PATH), prepend=os.pathsep)
    script = f"""import gpuops
from tests.frontends.triton_and_torch.checked import *
{"" if has_gpu else ON_THE_STAND_IN}
for wrapper in (axpy, overruns, stops_short):
    report = gpuops.check(wrapper, reference, **FORM)
    print(report.device, *sorted({{found.kind for found in report.failures}})[:1])"""
    result = python("-c", script, GPUOPS_DEVICE="cuda")
    expected = ["cuda:0", "cpu out-of-bounds", "cuda:0 unwritten"]
    assert result.stdout.splitlines() == expected, result.stderr


def test_tritons_approximate_instructions_matter_only_to_a_tight_tolerance():
    def warnings(**tolerance):
        report = gpuops.check(
            checked.swish_over_root,
            lambda x: x * torch.sigmoid(x) / torch.sqrt(1 + x.abs()),
            signature="x: f32[N] -> f32[N]",
            where="N == 100, 1 <= x <= 2",
            **{"arrays": "torch", "layouts": "aligned", "device": "cpu"} | tolerance,
        )
        return [found.message for found in report.warnings if found.kind == "approximate"]

    assert not warnings()
    assert " at checked.py:" in warnings(ulp=2)[0]
