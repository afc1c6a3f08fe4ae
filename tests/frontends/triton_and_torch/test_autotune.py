"""Every configuration is sanitized, and they must agree."""

import pytest
import torch
import triton
import triton.language as tl

from gpuops.errors import KernelFault, UsageError

N = 384


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i), mask=i < n)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr, PARTS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.sum(tl.load(x + i, mask=i < n, other=0))
    if PARTS:
        tl.store(out + tl.program_id(0), part)
    else:
        tl.atomic_add(out, part)


def tuned(kernel, *blocks, **options):
    configs = [triton.Config({"BLOCK": block}, num_warps=1) for block in blocks]
    return triton.autotune(configs, key=["n"], **options)(kernel)


def grid(meta):
    return (triton.cdiv(N, meta["BLOCK"]),)


@pytest.fixture
def x(session):
    return torch.randn(N, device="cuda")


def test_each_configuration_runs_once_whatever_the_benchmarker_or_the_disk_holds(session, x):
    out = torch.empty_like(x)
    for _ in range(2):
        kernel = tuned(scale, 64, 128, cache_results=True, do_bench=pytest.fail)
        kernel[grid](x, out, N)
        kernel[grid](x, out, N)
    assert (session.launches, session.incidents) == (2 * (2 + 2), [])
    assert torch.equal(out, 2 * x)


def test_a_fault_in_a_configuration_that_is_not_chosen_is_found(x):
    with pytest.raises(KernelFault, match="out-of-bounds read"):
        tuned(scale, 64, 256)[grid](x, torch.empty_like(x), N)


@pytest.mark.parametrize(
    ("make", "shown"), [(torch.empty_like, "unwritten"), (torch.zeros_like, 0)]
)
def test_a_configuration_that_skips_elements_is_not_covered_by_the_one_before(
    session, x, make, shown
):
    tuned(scale, 128, 64)[(3,)](x, make(x), N)
    (incident,) = session.incidents
    assert (incident.kernel, incident.kind) == ("scale", "autotune")
    assert f"BLOCK=64, num_warps=1, num_stages=3: out[192] is {shown} and not" in incident.message
    assert "def scale(x, out" in incident.message


def test_trials_that_spoil_the_result_are_reported(session, x):
    tuned(total, 64, 128, restore_value=["out"])[grid](x, x.new_zeros(1), N, PARTS=False)
    tuned(total, 64, 128, reset_to_zero=["out"])[grid](x, x.new_zeros(1), N, PARTS=False)
    assert not session.incidents
    tuned(total, 64, 128)[grid](x, x.new_zeros(1), N, PARTS=False)
    (incident,) = session.incidents
    assert "`reset_to_zero=`" in incident.message


def test_sums_in_another_order_and_partial_sums_agree(session, x):
    x -= x.mean()  # what is left is rounding
    tuned(total, 64, 128, reset_to_zero=["out"])[grid](x, x.new_zeros(1), N, PARTS=False)
    tuned(total, 64, 128, reset_to_zero=["out"])[grid](x, x.new_zeros(6), N, PARTS=True)
    assert (session.launches, session.incidents) == (6, [])


def test_a_configuration_that_triton_leaves_out_is_named(session, x, caplog):
    @triton.jit
    def small(out, n, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK < 128)
        tl.store(out, BLOCK)

    tuned(small, 128, 64)[(1,)](x, N)
    assert x[0] == 64
    assert "kernel 'small' was not checked with BLOCK=128" in caplog.text


def test_a_limit_keeps_both_ends_of_the_list_and_says_so(session, x, caplog, monkeypatch):
    monkeypatch.setenv("GPUOPS_AUTOTUNE_LIMIT", "2")
    tuned(scale, 64, 256, 128)[grid](x, torch.empty_like(x), N)
    assert session.launches == 3
    assert "only 2 of its 3 configurations" in caplog.text
    monkeypatch.setenv("GPUOPS_AUTOTUNE_LIMIT", "all")
    with pytest.raises(UsageError, match="positive whole number"):
        tuned(scale, 64, 128)[grid](x, x, N)


@triton.jit
def drifting(x, out, n, drift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) * (1 + drift * (BLOCK == 128)))


@pytest.mark.parametrize(
    ("dtype", "within", "beyond"),
    [(torch.float32, 2**-11, 2**-8), (torch.bfloat16, 2**-5, 2**-2), (torch.int8, 0.0005, 0.1)],
)
def test_values_agree_within_the_tolerance_of_their_dtype(session, x, dtype, within, beyond):
    for drift, findings in ((within, 0), (beyond, 1)):
        tuned(drifting, 64, 128)[grid](20 * x, torch.empty_like(x, dtype=dtype), N, drift)
        assert len(session.incidents) == findings


def test_slots_that_a_counter_deals_out_may_come_in_any_order(session, x):
    @triton.jit
    def append(x, out, n, counter, BLOCK: tl.constexpr):
        i = n - (tl.program_id(0) + 1) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + tl.atomic_add(counter, BLOCK) + tl.arange(0, BLOCK), tl.load(x + i))

    out, counter = torch.empty_like(x), torch.zeros(1, dtype=torch.int32, device="cuda")
    tuned(append, 64, 128, reset_to_zero=["counter"])[grid](x, out, N, counter)
    assert not session.incidents
    assert torch.equal(out[:64], x[-64:])
