"""Unwritten memory and absent lanes are findings only where the results depend on them."""

import numpy as np
import pytest

import gpuops
from gpuops.devices.discovery import get_device
from gpuops.emulator.launch import Execution
from gpuops.emulator.options import sanitizing
from gpuops.harness.guarded import GuardedTensor
from tests.emulator.sanitizer.sanitized import finding, run
from tests.helpers import kernel, on_device

# The first `n` words of `s` are written. Being volatile, the load of `v` stays.
TILE = "if (t < n) s[t] = x[t]; __syncthreads(); int v = ((volatile int*)s)[t];"
STRUCT = """struct alignas(16) Pair { char tag; long long value; }; Pair* pairs = (Pair*)s;
    pairs[t].tag = 5; pairs[t].value = x[t]; __syncthreads(); int4 v = ((int4*)s)[t ^ 1];"""


@pytest.mark.parametrize(
    ("body", "first"),
    [
        (TILE + "y[t] = t < n ? v : 0;", 1),
        (TILE + "y[t] = v & -(x[t] <= n);", 1),
        (TILE + "s[t + 64] = v + 1; __syncthreads(); y[t] = s[64 + t % n];", 2),
        (TILE + "v += __shfl_up_sync(ALL, v, 1); if (t < n) y[t] = v;", 2),
        (TILE + "if (t < n) atomicAdd(z, v); __syncthreads(); y[t] = z[0];", 820),
        (STRUCT + "((int4*)y)[t] = v;", None),
        ("y[t] = 3; y[t] += x[t]; __syncthreads(); z[t] = y[63 - t];", 4),
        ("atomicExch(y + t, 4);", 4),
        ("int own[8]; for (int k = 0; k < n / 8; ++k) own[k] = x[k]; y[t] = own[x[t] % 5];", 2),
        (
            "if (t >= n) return; int v = x[t]; for (int h = 16; h; h /= 2) {"
            "int w = __shfl_down_sync(ALL, v, h); if (t + h < n) v += w; } y[t] = v;",
            528,
        ),
    ],
)
def test_a_value_that_is_discarded_is_no_finding(body, first):
    result = run(body)
    if first is None:
        assert (result[0] & 0xFF, result[2]) == (5, 2)
    else:
        assert result[0] == first


@pytest.mark.parametrize(
    ("body", "where"),
    [
        (TILE + "y[t] = v;", "offset 160 of the shared variable 's'"),
        (TILE + "if (v == 0) y[t] = 1;", "offset 160 of"),
        (TILE + "y[t] = x[v];", "offset 160 of"),
        (TILE + "y[t] = fmaxf(__int_as_float(v), 9);", "offset 160 of"),
        (TILE + "y[t] = fminf(__int_as_float(v), -9);", "offset 160 of"),
        (TILE + "y[t] = __int_as_float(v) * 0 == 0;", "offset 160 of"),
        (TILE + "if (t == 57) y[0] = v;", "offset 228 of"),
        (TILE + "s[t + 64] = v; __syncthreads(); y[t] = s[64 + 50];", "offset 200 of"),
        (STRUCT + "y[t] = v.x + v.y + v.z + v.w;", "offset 17 of"),
        ("y[t] += x[t];", "offset 0 of argument 1"),
        ("atomicAdd(y + 3, x[t]);", "offset 12 of argument 1"),
        ("extern __shared__ int d[]; y[t] = d[t];", "offset 0 of the shared variable 'd'"),
        ("if (b == 0) s[t] = x[t]; __syncthreads(); y[i] = s[t ^ 1];", "offset 4 of"),
        (
            "int own[8]; for (int k = 0; k < n / 8; ++k) own[k] = x[k]; y[t] = own[x[t] % 6];",
            "offset 20 of the thread's local memory",
        ),
    ],
)
def test_a_value_that_matters_is_traced_to_its_load(body, where):
    error = finding(body, blocks=1 + ("b == 0" in body), shared_mem=256)
    assert error.kind == "uninitialised"
    assert where in str(error)


def test_the_finding_names_the_load_and_not_the_use():
    assert str(finding(f"{TILE}\ny[t] = v + 1;")).splitlines()[:3] == [
        "read of uninitialised memory in kernel 'k', thread (40, 0, 0) of block (0, 0, 0)",
        "  nothing has written byte offset 160 of the shared variable 's', "
        "and the results depend on it",
        f"  at kernel.cu:5: {TILE}",
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "if (t < 4) y[t] = __shfl_down_sync(0xf, t, 1);",
            "4, which is outside the mask 0x0000000f",
        ),
        ("if (t >= n) return; y[t] = __shfl_down_sync(ALL, t, 1);", "8, which has exited"),
    ],
)
def test_a_shuffle_from_an_absent_lane(body, reason):
    error = finding(body)
    assert error.kind == "warp-mask"
    assert f"it reads lane {reason}" in str(error)


def test_an_unrelated_fault_is_not_blamed_on_a_discarded_value():
    assert finding(TILE + "y[t == 63 ? 999 : t] = t < n ? v : 0;").kind == "out-of-bounds"


def test_replays_print_nothing_and_leave_the_first_results(capsys):
    body = TILE + 'if (!t) printf("once"); atomicAdd(z, t < n ? v : 0); __syncthreads(); y[t] = *z;'
    assert run(body)[0] == 820
    assert capsys.readouterr().out == "once"


COPY = kernel("const int* x, int* y", "y[threadIdx.x] = x[threadIdx.x];")


def copy(source, target=None):
    COPY((1,), (8,), (source, target or on_device(np.zeros(8, np.int32), "cpu")))


def fresh():
    return gpuops.Tensor(8, np.int32, device="cpu").allocate()


@pytest.mark.parametrize("is_sanitized", [True, False])
def test_what_an_earlier_launch_wrote_counts_as_written(is_sanitized):
    scratch, out = fresh(), fresh()
    with sanitizing(is_sanitized):
        copy(on_device(np.arange(8, dtype=np.int32), "cpu"), scratch)
    with sanitizing():
        copy(scratch, out)
    assert out.get().tolist() == list(range(8))


def test_the_host_can_write_and_forget_single_bytes():
    tensor = fresh()
    memory = tensor._memory
    with sanitizing():
        memory.write(0, np.zeros(28, np.uint8))
        with pytest.raises(gpuops.KernelFault, match="offset 28 of"):
            copy(tensor)
        tensor.set(1)
        copy(tensor)
        memory.forget(8, 12)
        with pytest.raises(gpuops.KernelFault, match="offset 8 of"):
            copy(tensor)


def test_a_guarded_output_is_unwritten_again_once_restored():
    out = GuardedTensor(
        np.zeros(8, np.int32),
        layout="contiguous",
        device=get_device("cpu"),
        rng=np.random.default_rng(0),
        is_poison=True,
        name="out",
    )
    with sanitizing():
        copy(on_device(np.ones(8, np.int32), "cpu"), out)
        copy(out)
        out.restore()
        with pytest.raises(gpuops.KernelFault, match=r"offset 0 of argument 0 \(out\)"):
            copy(out)


def test_the_checks_can_be_turned_off(monkeypatch):
    copy(fresh())
    with sanitizing():
        with sanitizing(False):
            copy(fresh())
        with pytest.raises(gpuops.KernelFault):
            copy(fresh())
        monkeypatch.setenv("GPUOPS_SANITIZER", "0")
        copy(fresh())


def test_tests_that_use_the_fixtures_are_sanitized(gpuops_device):
    unwritten = gpuops.Tensor(8, np.int32, device="cpu").allocate()
    with pytest.raises(gpuops.KernelFault, match="uninitialised"):
        copy(unwritten)


def test_a_known_culprit_takes_few_replays_and_fails_only_where_it_matters(monkeypatch):
    source = """
    __shared__ int s[256];
    s[threadIdx.x] = blockIdx.x + 1;
    const int other = s[255 - threadIdx.x];
    y[blockIdx.x * 256 + threadIdx.x] = threadIdx.x >= from ? other : 0;"""
    probe = kernel("int* y, int from", source)
    y, runs, run = on_device(np.zeros(64 * 256, np.int32), "cpu"), [], Execution.run
    monkeypatch.setattr(Execution, "run", lambda self: runs.append(run(self)))
    counts = []
    with sanitizing():
        for _ in range(2):
            runs.clear()
            with pytest.raises(gpuops.KernelFault, match="race"):
                probe((64,), (256,), (y, np.int32(100)))
            counts.append(len(runs))
        probe((64,), (256,), (y, np.int32(256)))
    assert counts[0] > 10 > counts[1] == 3
