"""PyTorch tensors as the arguments of a CUDA kernel."""

import pytest
import torch

import gpuops
from gpuops.errors import KernelFault, StateError, UsageError
from tests.core.test_host_arrays import COPY, _sanitized_on_the_cpu, copy, i32  # noqa: F401


def test_views_are_used_in_place_with_nothing_patched():
    x = torch.arange(8.0)
    copy(x[:4:2], x[6:], 2, 2)
    assert x.tolist() == [0, 1, 2, 3, 4, 5, 0, 2]


def test_a_view_has_its_own_bounds_and_races_with_another():
    x = torch.arange(65.0)
    with pytest.raises(KernelFault, match="spans 12 bytes"):
        copy(x[:3], x[8:], 4)
    with pytest.raises(KernelFault, match="argument 0 and argument 1"):
        copy(x[:64], x[1:], 64)


def test_a_tensor_with_no_plain_memory_is_refused():
    x = torch.ones(4)
    for other in (x.to_sparse(), x.to("meta")):
        with pytest.raises(UsageError, match=r"argument 0 .* must be a dense tensor"):
            copy(other, x, 4)
    bound = COPY.bind((1,), (4,), (torch.ones(4), x, i32(1)))
    x.resize_(4000)
    with pytest.raises(StateError, match="argument 1 was resized"):
        bound()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.int64])
def test_empty_counts_as_unwritten_until_the_host_or_a_kernel_writes(session, dtype):
    kernel = gpuops.Kernel("__global__ void k(char* x, char* y) { *y = *x; }", "k")
    x, y = torch.empty(64, dtype=dtype, device="cuda"), torch.zeros(1, device="cuda")
    x[:15] = 0
    kernel((1,), (1,), (x[14:], x[32:]))
    kernel((1,), (1,), (x[32:], y))
    for unwritten in (x[16:], x[33:], x.new_empty(1), torch.empty_like(x)):
        with pytest.raises(KernelFault, match="uninitialised"):
            kernel((1,), (1,), (unwritten, y))
