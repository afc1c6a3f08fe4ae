"""<mma.h> and <curand_kernel.h>, which need more than NVRTC's own wheels."""

from dataclasses import replace

import numpy as np
import pytest

import gpuops
from gpuops.compiler import extra_headers, program
from gpuops.compiler.program import Source, compile_source
from gpuops.compiler.toolchain import toolchain
from tests.helpers import kernel, on_device

USED = """#include <mma.h>
__global__ void k(float* p) { *p = nvcuda::wmma::__float_to_tf32(*p); }"""
UNUSED = """#include <mma.h>
#include <curand_kernel.h>
using namespace nvcuda::wmma;
__global__ void k(float* p) { *p = 1; }"""


@pytest.fixture
def without_the_wheels(tmp_path, monkeypatch):
    """They share a folder with the runtime's headers, so this links to all the others."""
    (headers := tmp_path / "runtime").mkdir()
    for entry in toolchain().headers.iterdir():
        if not entry.name.startswith(("crt", "curand")):
            (headers / entry.name).symlink_to(entry)
    monkeypatch.setattr(program, "toolchain", lambda: replace(toolchain(), headers=headers))
    real = extra_headers.extra_headers()
    missing = [
        extra._replace(wheels=tuple((name, "absent") for name, _ in extra.wheels)) for extra in real
    ]
    monkeypatch.setattr(extra_headers, "extra_headers", lambda: missing)
    monkeypatch.setattr("gpuops.compiler.failures.extra_headers", lambda: missing)
    monkeypatch.setattr(extra_headers, "_toolkits", lambda: [tmp_path / "toolkit"])
    extra_headers.folder_of.cache_clear()
    yield extra_headers.folder_of(real[0]).path
    extra_headers.folder_of.cache_clear()


@pytest.mark.parametrize("host", ["", "\n#include <iostream>\nint main() { std::cout << 1; }"])
def test_mma_h_compiles_whole_and_pruned(host):
    assert "cvt.rna.tf32.f32" in compile_source(Source(USED + host), "compute_80").ptx


def test_without_the_wheels_only_a_kernel_that_needs_them_is_refused(without_the_wheels):
    assert compile_source(Source(UNUSED), "compute_90").has("k")
    random = "#include <curand_kernel.h>\n__global__ void k(curandState* s) { curand(s); }"
    for text, wheel in (USED, "nvidia-cuda-crt"), (random, "nvidia-curand"):
        with pytest.raises(gpuops.DeviceError, match=f"pip install {wheel}.* CUDA_PATH"):
            compile_source(Source(text, wanted=("k",)), "compute_90")


def test_without_the_wheel_a_toolkit_serves(without_the_wheels, tmp_path):
    (tmp_path / "toolkit/include").mkdir(parents=True)
    (tmp_path / "toolkit/include/crt").symlink_to(without_the_wheels / "crt")
    assert "cvt.rna.tf32.f32" in compile_source(Source(USED), "compute_90").ptx


@pytest.mark.skipif(not extra_headers.extra_folders(["curand"]), reason="needs the curand extra")
def test_curand_draws_philox_as_its_authors_define_it():
    def philox(counter, key):
        for _ in range(10):
            a, b = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
            high_b, high_a = (b >> 32) ^ counter[1] ^ key[0], (a >> 32) ^ counter[3] ^ key[1]
            counter = [high_b, b % 2**32, high_a, a % 2**32]
            key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
        return counter

    body = """curandStatePhilox4_32_10_t state;
        curand_init(1234, threadIdx.x, 0, &state);
        out[threadIdx.x] = curand4(&state);"""
    out = on_device(np.zeros((3, 4), "u4"))
    kernel("uint4* out", body, "#include <curand_kernel.h>\n")((1,), (3,), (out,))
    assert out.get().tolist() == [philox([0, 0, thread, 0], [1234, 0]) for thread in range(3)]
