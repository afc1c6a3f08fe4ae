"""Model-written kernels after public bug reports. Each is wrong with -DBUG, and right without."""

import runpy
from pathlib import Path

import pytest

import gpuops
from tests.checker.harness import kinds

CORPUS = Path(__file__).parent / "corpus"
FAULTS = {
    "attn_causal_offset": ("wrong-value", ""),
    "attn_sentinel": ("wrong-value", "actual     0.0"),
    "cp_async_commit": ("race", ""),
    "embedding_bwd_reuse": ("race", "T = 1,025"),
    "fp8_zero_scale": ("wrong-value", ""),
    "gelu_clamped": ("wrong-value", "x[0]       100.0"),
    "gemm_nonsquare": ("wrong-value", "differs from"),
    "gqa_head_map": ("out-of-bounds", ""),
    "int4_zero_wrap": ("wrong-value", ""),
    "kv_slot_padding": ("out-of-bounds", "slots: int64 (1,) = [-1]"),
    "log_softmax_offset": ("lost-digits?", "the reference keeps"),
    "paged_nan_tail": ("ignored-input", "all 1.0, but [0, 15, 63] = nan"),
    "rope_fast_trig": ("approximate?", "__cosf(angle), s = __sinf(angle);`) is accurate at"),
    "scan_block_order": ("block-order?", "it hangs at scan_block_order.cu:"),
    "splitk_fence": ("race", ""),
    "tc_f16_accumulate": ("overflow", "accumulate in float16, which overflows"),
    "tc_mma_register": ("wrong-value", "M = 9"),
    "tc_wmma_lda": ("out-of-bounds", ""),
    "upsample_grid_cap": ("unwritten", "grid-stride loop"),
}
NAMES = sorted(path.stem for path in CORPUS.glob("*.cu"))


def check(name, *options):
    kernel = gpuops.Kernel.from_file(CORPUS / f"{name}.cu", None, options)
    return runpy.run_path(str(CORPUS / f"{name}.py"))["run"](kernel)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("right_")])
def test_a_fault_is_found(name):
    (kind, words), report = FAULTS[name], check(name, "-DBUG")
    assert kind in kinds(report), report
    assert words in str(report)


@pytest.mark.parametrize("name", NAMES)
def test_a_right_kernel_passes_with_a_line_for_each_assumption(name):
    report = check(name)
    assert report.ok, report
    assert not {"lost-digits?", "approximate?", "block-order?"} & set(kinds(report))
    assert len(str(report).splitlines()) == len(report.warnings) + 1 + bool(report.warnings)
