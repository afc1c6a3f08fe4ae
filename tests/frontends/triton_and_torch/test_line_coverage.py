"""A Triton kernel's lines and branches are those of its Python source."""

import torch
import triton
import triton.language as tl

from gpuops.emulator.line_coverage.lcov import writing_lcov
from tests.line_coverage.tracefile import read_lcov


@triton.jit
def centred(x, y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n, other=0.0)
    if n == 12345:
        tl.atomic_add(y, 1.0)
    tl.store(y + i, values - tl.sum(values) / n)


def test_lines_and_masks(session, tmp_path):
    x, y = torch.ones(20, device="cuda"), torch.empty(32, device="cuda")
    with writing_lcov(tmp_path / "lcov.info", "cpu", print):
        centred[(1,)](x, y, 20, BLOCK=32, num_warps=1)
    (record,) = read_lcov(tmp_path / "lcov.info").values()  # and none of Triton's own files
    start = record.source.index("def centred(x, y, n, BLOCK: tl.constexpr):")
    assert [record.lines[start + offset] for offset in range(1, 6)] == [32, 32, 32, 0, 32]
    assert record.functions == {"centred": 32}
    assert sorted(record.branches(start + 2)) == [12, 20]
