"""Functions for `validate --using`, as a user of Triton writes them."""

import torch
import triton
import triton.language as tl
from torch import var  # noqa: F401 (its own default for `correction` is not the operator's)

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit(do_not_specialize=["n", "loaded"])
def square_kernel(x, y, n, loaded):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + i, mask=i < loaded)
    tl.store(y + i, values * values, mask=i < n)


def square(x, overrun=0):
    y = torch.empty(x.shape, dtype=x.dtype, device=DEVICE)
    square_kernel[(triton.cdiv(y.numel(), 256),)](x.contiguous(), y, y.numel(), y.numel() + overrun)
    return y


def abs(x):
    square(x, overrun=1)
    return x.abs()


def negative(x):
    return x.neg_()


def astype(x, dtype):
    return x.to(dtype)
