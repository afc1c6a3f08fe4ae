import pytest

from gpuops.compiler.entries import target_of
from gpuops.compiler.program import Source, compile_source

FENCE = 'asm volatile("wgmma.fence.sync.aligned;");'


def compiled(body, architecture, *options):
    source = Source(f'extern "C" __global__ void k() {{\n{body}\n}}', ("--minimal", *options))
    return compile_source(source, architecture)


@pytest.mark.parametrize(
    ("body", "architecture", "target"),
    [
        (FENCE, "sm_90", "sm_90a"),
        (FENCE, "compute_90", "sm_90a"),
        (f"// {FENCE}", "compute_90", "sm_90"),
        (f"#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{FENCE}\n#endif", "sm_80", "sm_80"),
    ],
)
def test_only_a_source_that_needs_sm_90a_gets_it(body, architecture, target):
    assert str(target_of(compiled(body, architecture).ptx)) == target


def test_a_header_can_need_it(tmp_path):
    (tmp_path / "fence.h").write_text(f"#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{FENCE}\n#endif")
    assert "wgmma.fence" in compiled('#include "fence.h"', "sm_90", f"-I{tmp_path}").ptx


def test_its_ptx_assembles():
    ptx = compiled(FENCE, "compute_90").ptx
    assert compile_source(Source(ptx, is_ptx=True), "sm_90").cubin
