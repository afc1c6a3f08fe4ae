"""Wrappers for `check`. Those between the first and the last have a bug."""

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n", "last"])
def axpy_kernel(x, y, out, alpha, n, last):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    result = alpha * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n)
    tl.store(out + i, result, mask=i < last)


def axpy(alpha, x, y, *, more=0, out=None):
    assert x.is_cuda
    assert type(alpha) is float
    out = torch.empty(x.shape, dtype=x.dtype, device="cuda") if out is None else out
    axpy_kernel[(triton.cdiv(len(x), 64),)](x, y, out, alpha, len(x), len(x) + more)
    return out


def overruns(alpha, x, y):
    return axpy(alpha, x, y, more=1)


def stops_short(alpha, x, y):
    return axpy(alpha, x, y, more=-(len(x) > 5))


def changes_an_input(alpha, x, y):
    return axpy(1.0, x.mul_(alpha), y)


def forgets_alpha(alpha, x, y):
    return axpy(1.0, x, y)


def reads_unwritten(alpha, x, y, out):
    axpy(alpha, x, out, out=out)


def reference(alpha, x, y):
    assert (x.dtype, torch.ones(1).dtype) == (torch.float64, torch.float64)
    return torch.add(y, x, alpha=alpha)


FORM = {
    "signature": "alpha: f32, x: f32[N], y: f32[N] -> out: f32[N]",
    "where": "N in (1, 6, 7, 70)",
    "layouts": "aligned",
    "arrays": "torch",
}


@triton.jit
def _swish_over_root(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n)
    swish = values / (1 + tl.exp(-values))
    tl.store(out + offsets, swish / tl.sqrt(1 + tl.abs(values)), mask=offsets < n)


def swish_over_root(x, out):
    _swish_over_root[(1,)](x, out, len(x), 128)
