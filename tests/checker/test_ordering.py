"""What `check` makes of kernels whose threads depend on one another's order."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gpuops
from tests.checker.harness import check, kinds

SOURCE = Path(__file__).with_name("ordering_kernels.cu")
SIZES = "N in (600, 2400, 280_000)"  # an H100 holds 1,056 blocks of 256
CORPUS = SOURCE.with_name("corpus")


def check_last_block_sum(*options, **arguments):
    kernel = gpuops.Kernel.from_file(SOURCE, "last_block_sum", options)

    def launch(x, out):
        parts, done = gpuops.empty((4,), "int32"), gpuops.zeros((1,), "uint32")
        kernel((4,), (1,), (x, out, parts, done, np.int32(x.size)))

    signature, where = "x: i32[N] -> i32[()]", "N in (5, 101), 0 <= x < 100"
    return check(launch, np.sum, signature=signature, where=where, **arguments)


@pytest.mark.parametrize("strict", [False, True])
def test_a_release_with_no_acquire_is_an_assumption(strict, tmp_path):
    report = check_last_block_sum(strict=strict, save=tmp_path)
    assert kinds(report) == ["missing-acquire?"]
    (found,) = report.warnings
    assert "at ordering_kernels.cu:5 and ordering_kernels.cu:12, " in found.message
    assert "\n" not in found.message
    assert kinds(check_last_block_sum(replay=found.saved)) == ["missing-acquire?"]


def test_it_can_be_mended_or_declared():
    assert kinds(check_last_block_sum("-DACQUIRES")) == []
    assert kinds(check_last_block_sum(waive="missing_acquire")) == []


def test_the_check_goes_on_past_it(tmp_path):
    report = check_last_block_sum("-DWRONG_WHEN_LONG", save=tmp_path)
    assert kinds(report) == ["wrong-value", "missing-acquire?"]
    again = check_last_block_sum("-DWRONG_WHEN_LONG", replay=report.failures[0].saved)
    assert "wrong-value" in kinds(again)


def check_argmax(threads, spread, *options, **arguments):
    kernel = gpuops.Kernel.from_file(SOURCE, "argmax", [f"-DSPREAD={spread}", *options])

    def launch(x, out):
        top, blocks = gpuops.zeros((2,), "int32"), -(-x.size * spread // threads)
        kernel((blocks,), (threads,), (x, out, top, np.int32(x.size)))

    signature, where = "x: i32[N] -> i32[()]", "N in (1, 2, 32), 1 <= x < 4"
    return check(launch, np.argmax, signature=signature, where=where, **arguments)


@pytest.mark.parametrize(
    ("part", "threads", "spread"), [("lanes", 32, 1), ("warps", 1024, 32), ("blocks", 1, 1)]
)
def test_a_result_that_depends_on_the_order_fails_and_replays(part, threads, spread, tmp_path):
    report = check_argmax(threads, spread, "-DBUG", save=tmp_path)
    assert kinds(report) == ["order"]
    (found,) = report.failures
    assert f"The smallest case, N = 2, with {part} in reverse order" in found.message
    again = check_argmax(threads, spread, "-DBUG", replay=found.saved)
    assert [each.message for each in again.failures] == [found.message]
    assert kinds(check_argmax(threads, spread, replay=found.saved)) == []


def test_its_right_twin_passes_in_every_order():
    assert kinds(check_argmax(64, 4)) == []


def test_float_atomics_may_reorder_within_the_tolerance():
    kernel = gpuops.Kernel.from_file(SOURCE, "atomic_sum")

    def launch(x, out):
        kernel((x.size // 64 + 1,), (64,), (x, out, np.int32(x.size)))

    signature = "x: f32[N] -> f32[()]"
    report = check(launch, np.sum, signature=signature, where="N in (35, 5000)", output_init=0)
    assert report.ok, report


def test_a_hang_in_another_order_of_warps_fails():
    kernel = gpuops.Kernel.from_file(SOURCE, "missed_signal")

    def launch(x, out):
        kernel((1,), (96,), (x, out, gpuops.zeros((2,), "int32"), np.int32(x.size)))

    report = check(launch, np.copy, signature="x: i32[N] -> i32[N]", where="N == 40")
    assert kinds(report) == ["endless"]
    assert "with warps in reverse order" in str(report)


def check_scan(**arguments):
    kernel = gpuops.Kernel.from_file(CORPUS / "scan_block_order.cu", None, ["-DBUG"])
    launch = runpy.run_path(str(CORPUS / "scan_block_order.py"))["launcher"](kernel)
    signature = "x: u32[N] -> u32[N]"
    arguments |= {"signature": signature, "domain": gpuops.integers(), "layouts": "aligned"}
    return check(launch, lambda x: np.cumsum(x, dtype="u4"), **arguments)


def test_blocks_that_start_in_order_are_an_assumption_which_replays(tmp_path):
    report = check_scan(where=SIZES, save=tmp_path)
    assert kinds(report) == ["block-order?"]
    (found,) = report.warnings
    assert "with blocks in reverse order and N = " in found.message
    assert "it hangs at scan_block_order.cu:" in found.message
    assert [each.message for each in check_scan(replay=found.saved).warnings] == [found.message]


def test_it_is_none_where_every_block_is_resident_or_it_is_declared():
    assert kinds(check_scan(where="N in (600, 2400)")) == []
    assert kinds(check_scan(where=SIZES, waive="block_order")) == []


def test_a_gpu_that_could_not_be_filled_is_said_to_be_unchecked(monkeypatch):
    monkeypatch.setattr("gpuops.checker.reruns._MAX_ELEMENTS", 5000)
    report = check_scan(where=SIZES)
    assert kinds(report) == ["not-run?"]
    assert "a case that fills the GPU with them costs too much" in str(report)
