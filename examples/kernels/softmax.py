"""A softmax along the last axis, in Triton. A program takes one row."""

import torch
import triton
import triton.language as tl

MAX_COLUMNS = 1024


@triton.jit(do_not_specialize=["columns"])
def softmax_kernel(x, y, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + offsets, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + offsets, weights / tl.sum(weights), mask=inside)


def softmax(x):
    rows, columns = x.shape
    assert columns <= MAX_COLUMNS
    y = torch.empty_like(x)
    if y.numel():
        softmax_kernel[(rows,)](x, y, columns, BLOCK=MAX_COLUMNS)
    return y
