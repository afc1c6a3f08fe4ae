"""Triton's features, its bugs of other kinds, and what only looks like one."""

from functools import partial

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gpuops.devices.discovery import get_device
from gpuops.errors import KernelFault
from gpuops.frontends.triton.driver import installed
from tests.frontends.triton_and_torch import triton_kernels as K

pytestmark = pytest.mark.usefixtures("session")


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def fault(call, kind, *texts):
    with pytest.raises(KernelFault) as caught:
        call()
    assert caught.value.kind == kind
    assert [text for text in texts if text not in str(caught.value)] == []


@triton.jit
def gather_rows(table, out, n):
    i = tl.arange(0, 32)
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * n + i, tl.load(row + i, mask=i < n), mask=i < n)


def gathered(rows, n):
    table = torch.tensor([row if isinstance(row, int) else row.data_ptr() for row in rows]).cuda()
    out = torch.empty(len(rows), n, device="cuda")
    gather_rows[(len(rows),)](table, out, n)
    return out


def test_a_table_of_pointers_is_followed_and_checked():
    rows = [randn(20), randn(30)[10:], torch.empty(20, device="cuda")]
    fault(lambda: gathered(rows, 20), "uninitialised", "tl.load(row + i")
    rows[2].fill_(1)
    assert torch.equal(gathered(rows, 20), torch.stack(rows))
    fault(lambda: gathered(rows, 21), "out-of-bounds", "spans 80 bytes")
    fault(lambda: gathered([randn(20).data_ptr()], 20), "out-of-bounds", "no live allocation")


@triton.jit
def record(out, pair, flag, small: tl.int8, wide, half: tl.float16, double: tl.float64, no, one):
    tl.store(out, tl.load(pair[0]) + pair[1])
    tl.store(out + 1, flag)
    tl.store(out + 2, small)
    tl.store(out + 3, wide)
    tl.store(out + 4, half)
    tl.store(out + 5, double)
    tl.store(out + 6, one if no is None else 0)


def test_every_kind_of_argument_arrives():
    out, x = torch.empty(7, dtype=torch.float64, device="cuda"), torch.ones(1, device="cuda")
    rest = True, -3, -(2**40), 0.5, 0.1, None, 1
    record[(1,)](out, (triton.reinterpret(x.view(torch.int32), tl.float32), 0.25), *rest)
    assert out.tolist() == [1.25, 1, -3, -(2**40), 0.5, 0.1, 1]
    fault(lambda: record[(1,)](out, (x[:0], 0.25), *rest), "out-of-bounds", "argument 'pair[0]'")


def test_an_empty_grid_launches_nothing(session):
    assert K.add(randn(0), randn(0)).shape == (0,)
    assert session.launches == 0


def test_a_kernel_can_be_compiled_first_and_asked_for_its_registers():
    x, out = randn(100), randn(100)
    compiled = K.add_kernel.warmup(x, x, out, 100, 128, grid=(1,))
    compiled[(1, 1, 1)](x, x, out, 100, 128)
    assert torch.equal(out, 2 * x)
    assert 4 < compiled.n_regs < 32
    assert compiled.metadata.target.arch == 90


@triton.jit
def copy_tile(x, out, rows, columns):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [16, 16])
    tile = source.load([0, 0])
    i = tl.arange(0, 16)
    tl.store(out + i[:, None] * 16 + i[None, :], tile)


def test_a_descriptor_that_the_kernel_makes_pads_its_edge():
    x, out = randn(10, 12), randn(16, 16)
    copy_tile[(1,)](x, out, 10, 12)
    assert torch.equal(out, torch.nn.functional.pad(x, (0, 4, 0, 6)))
    fault(lambda: copy_tile[(1,)](x, out, 11, 12), "out-of-bounds", "source.load([0, 0])")


@triton.jit(debug=True)
def talk(x):
    tl.device_print("value", tl.load(x))
    tl.device_assert(tl.load(x) > 0, "positive")


def test_a_kernel_prints_and_asserts(capsys):
    talk[(1,)](torch.full((1,), 7, device="cuda"), num_warps=1)
    assert "value: 7" in capsys.readouterr().out
    zero = torch.full((1,), 0, device="cuda")
    fault(lambda: talk[(1,)](zero, num_warps=1), "assertion", "tl.device_assert(")


@triton.jit
def reverse(x, scratch, out, BARRIER: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(scratch + i, tl.load(x + i))
    if BARRIER:
        tl.debug_barrier()
    tl.store(out + i, tl.load(scratch + 127 - i))


@pytest.mark.parametrize("warps", [1, 4])
def test_a_program_needs_a_barrier_to_read_what_it_stored(warps):
    x, scratch, out = randn(3, 128)
    launch = partial(reverse[(1,)], x, scratch, out, num_warps=warps)
    fault(lambda: launch(False), "race", "'scratch'", "tl.debug_barrier()")
    launch(True)
    assert torch.equal(out, x.flip(0))


@triton.jit
def locked_add(lock, out, RELEASE: tl.constexpr):
    i = tl.arange(0, 128)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + i, tl.load(out + i) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=RELEASE)


def test_a_lock_orders_programs_only_if_it_releases():
    lock, out = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(128, device="cuda")
    locked_add[(3,)](lock, out, "release")
    assert set(out.tolist()) == {3}
    fault(lambda: locked_add[(3,)](lock, out, "relaxed"), "race", "argument 'out'")


@triton.jit
def zero_then_add(out):
    if tl.program_id(0) == 0:
        tl.store(out, 0)
    tl.atomic_add(out, 1)


def test_an_atomic_does_not_wait_for_the_program_that_zeroes_its_target():
    fault(lambda: zero_then_add[(2,)](randn(1)), "race", "tl.store(out, 0)", "atomic_add(out, 1)")


@triton.jit
def promise(x, out, start):
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(x + tl.multiple_of(tl.load(start), 16) + i))


def test_a_false_promise_of_alignment_is_found():
    start = torch.tensor([1], device="cuda")
    fault(lambda: promise[(1,)](randn(600), randn(512), start), "misaligned", "tl.multiple_of")


@triton.jit
def count(counter, out, times):
    for _ in range(times):
        value = tl.load(counter)
        tl.store(counter, value + 1)
        tl.store(out + tl.arange(0, 128), value)


def test_one_warp_may_overwrite_a_scalar_that_each_lane_has_loaded_and_several_may_not(session):
    counter, out = torch.zeros(1, device="cuda"), torch.empty(128, device="cuda")
    count[(1,)](counter, out, 3, num_warps=1)
    assert (counter.item(), set(out.tolist()), session.launches) == (3, {2}, 1)
    fault(lambda: count[(1,)](counter, out, 3, num_warps=4), "race", "argument 'counter'")


def test_lanes_that_count_in_one_bin_still_race():
    @triton.jit
    def histogram(bins):
        at = bins + tl.arange(0, 32) // 2
        tl.store(at, tl.load(at) + 1)

    fault(lambda: histogram[(1,)](randn(16), num_warps=1), "race", "a write and a write")


@triton.jit
def dot(a, b, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    i = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(out + tl.arange(0, ROWS), tl.sum(tl.load(a + i) * tl.load(b + i), 1))


@pytest.mark.parametrize("shape", [(1, 128), (4, 32), (32, 4)])
def test_copies_of_a_sum_may_differ_in_shared_memory(shape):
    a, b, out = randn(*shape), randn(*shape), randn(shape[0])
    dot[(1,)](a, b, out, *shape)
    torch.testing.assert_close(out, (a * b).sum(1))


@pytest.mark.parametrize("start", [0, 1])
def test_a_bfloat16_atomic_touches_only_its_own_half_of_a_word(start):
    def add_at(*indices):
        x = torch.ones(len(indices), dtype=torch.bfloat16, device="cuda")
        K.scatter_add_kernel[(1,)](x, torch.tensor(indices).cuda(), out, len(indices), 256)

    whole = torch.empty(8, dtype=torch.bfloat16, device="cuda")
    out = whole[start : start + 3].zero_()
    add_at(0, 2, 2, 1, 2)
    assert out.tolist() == [1, 1, 3]
    for outside in (-1, 3):
        fault(lambda at=outside: add_at(0, at), "out-of-bounds", "tl.atomic_add(")


def test_each_target_has_its_own_kernels_in_one_process():
    x = randn(100)
    for device, target in (("cpu:sm_80", 80), ("cpu:sm_89", 89), ("cpu", 90)):
        with installed(get_device(device)):
            out = torch.empty_like(x)
            assert f".target sm_{target}" in K.add_kernel[(1,)](x, x, out, 100, 128).asm["ptx"]
            assert torch.equal(out, 2 * x)


@triton.jit
def add_products(a, b, out, depth):
    total = tl.zeros((64, 32), tl.float32)
    for k in range(0, depth, 32):
        total = tl.dot(a.load([0, k]), b.load([0, k]).T, total)
    out.atomic_add([0, 0], total)


def test_hoppers_pipeline_of_tensor_copies_and_wgmma():
    a, b = (randn(rows, 152, dtype=torch.float16) for rows in (50, 32))
    out = torch.ones(50, 32, device="cuda")
    tiles = [(a, [64, 32]), (b, [32, 32]), (out, [64, 32])]
    ptx = add_products[(2,)](*(TensorDescriptor.from_tensor(*pair) for pair in tiles), 152).asm[
        "ptx"
    ]
    assert all(name in ptx for name in ("wgmma", "cp.async.bulk.tensor", "cp.reduce.async.bulk"))
    torch.testing.assert_close(out, 1 + 2 * a.float() @ b.float().T, atol=1e-3, rtol=1e-4)


def test_below_sm_90_a_descriptor_is_its_pointer_and_sizes():
    x = randn(40, 72)
    with installed(get_device("cpu:sm_89")):
        assert torch.equal(K.doubled(x), 2 * x)


def test_a_program_of_two_blocks_is_a_cluster():
    x = randn(3000)
    out = torch.empty_like(x)
    K.add_kernel[(3,)](x, x, out, 3000, 1024, num_ctas=2)
    assert torch.equal(out, 2 * x)


@pytest.mark.skipif(not hasattr(TensorDescriptor, "round_f32_to_tf32"), reason="an older Triton")
def test_tma_rounds_to_tf32_as_tritons_own_code_does_without_it():
    x, results = randn(32, 32), []
    x[0] = 1 + torch.arange(32) * 2.0**-11  # ties
    for device in ("cpu", "cpu:sm_89"):
        results.append(torch.empty_like(x))
        source = TensorDescriptor.from_tensor(x, [32, 32], round_f32_to_tf32=True)
        with installed(get_device(device)):
            K.descriptor_kernel[(1, 1)](
                source, TensorDescriptor.from_tensor(results[-1], [32, 32]), 32
            )
    assert torch.equal(*results)
    assert not torch.equal(results[0], 2 * x)
