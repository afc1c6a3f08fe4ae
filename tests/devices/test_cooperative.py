"""A kernel that syncs its grid is launched cooperatively, on either device."""

import numpy as np
import pytest

import gpuops
from gpuops.compiler.entries import syncs_grid
from gpuops.core.kernel import inspect_source, source_of
from tests.helpers import on_device

# What `cooperative_groups::this_grid()` reads, without the seconds that its header takes.
SOURCE = """__device__ __noinline__ bool has_workspace() {
    unsigned high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    return high | low;
}
extern "C" __global__ void cooperative(int* x) { atomicAdd(x, has_workspace()); }
extern "C" __global__ void ordinary(int* x) { if (!threadIdx.x) atomicAdd(x, 1); }"""


def count(name, blocks):
    x = on_device(np.zeros(1, np.int32))
    gpuops.Kernel(SOURCE, name)((blocks,), (1024,), (x,))
    return x.get()[0]


def test_only_a_kernel_that_asks_must_be_resident_whole():
    assert (count("cooperative", 2), count("ordinary", 999)) == (2048, 999)
    with pytest.raises(gpuops.KernelFault, match=r"holds \d+ of these blocks, not 999") as caught:
        count("cooperative", 999)
    assert caught.value.kind == "launch"
    ptx = inspect_source(source_of(gpuops.Kernel(SOURCE, "ordinary"))).ptx
    assert [syncs_grid(ptx, name) for name in ("cooperative", "ordinary")] == [True, False]
