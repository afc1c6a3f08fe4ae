"""NumPy arrays as a kernel's arguments."""

import ctypes
import mmap
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.core.kernel import sibling
from gpuops.devices.cpu import CpuDevice
from gpuops.emulator.options import sanitizing
from gpuops.errors import DTypeError, KernelFault

COPY = gpuops.Kernel.from_file(Path(__file__).with_name("host_arrays.cu"), "copy")
COUNT, BYTES, WIDE = (sibling(COPY, name) for name in ("count", "racing_bytes", "wide"))
i32 = np.int32


@pytest.fixture(autouse=True)
def _sanitized_on_the_cpu(monkeypatch):
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")
    with sanitizing():
        yield


def copy(x, y, n, x_step=1):
    COPY((1,), (n,), (x, y, i32(x_step)))


def test_views_are_used_in_place_whatever_their_strides():
    x = np.arange(16, dtype="f4")
    copy(x[7::-2], x[8:12], 4, -2)
    assert x.tolist() == [*range(8), 7, 5, 3, 1, *range(12, 16)]


@pytest.mark.parametrize(("reads", "writes", "verb"), [(3, 4, "read"), (4, 3, "write")])
def test_each_view_of_one_array_has_its_own_bounds(reads, writes, verb):
    x = np.zeros(16, "f4")
    with pytest.raises(KernelFault, match=f"out-of-bounds {verb}(.|\n)*spans 12 bytes"):
        copy(x[:reads], x[reads : reads + writes], 4)


@pytest.mark.parametrize("is_writable", [True, False])
@pytest.mark.parametrize(("source", "target"), [(0, 1), (1, 0)])
def test_a_race_through_two_views_is_found(source, target, is_writable):
    memory = bytearray(np.arange(65, dtype="f4"))
    x, y = (np.frombuffer(memory, "f4", 64, 4 * start) for start in (source, target))
    x.flags.writeable = is_writable
    with pytest.raises(KernelFault, match=r"race(.|\n)*argument 0 and argument 1(.|\n)*in place"):
        copy(x, y, 64)


def test_a_read_only_array_is_read_and_not_written():
    ones, y = np.broadcast_to(np.float32(1), 4), np.zeros(4, "f4")
    copy(ones, y, 4, 0)
    assert y.tolist() == [1] * 4
    with pytest.raises(KernelFault, match="argument 1, which is read-only"):
        copy(y, ones, 1)


def test_the_hosts_alignment_is_kept():
    x = np.zeros(16, "f4")
    first = -x.ctypes.data % 16 // 4
    WIDE((1,), (1,), (x[first:],))
    with pytest.raises(KernelFault, match="4 modulo 16"):
        WIDE((1,), (1,), (x[first + 1 :],))


@pytest.mark.parametrize("is_borrowed", [True, False])
def test_an_allocation_is_aligned_as_on_a_gpu_whatever_malloc_gave(is_borrowed, monkeypatch):
    kernel = gpuops.Kernel("__global__ void where(long long* x) { *x = (long long)x; }", "where")
    monkeypatch.setattr(CpuDevice, "is_cpu", is_borrowed)
    for x in [np.zeros(10 + 2 * size, "i8") for size in range(8)]:
        kernel((1,), (1,), (x,))
        kernel((1,), (1,), (x.reshape(2, -1).ravel()[5:],))
        assert (x[0] % 256, x[5] % 256) == (0, 40)


def test_the_sanitizer_touches_nothing_around_borrowed_memory():
    """The array lies between unmapped pages, and its launch is undone and replayed."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8)
    for page in (0, 2):
        start = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(start, mmap.PAGESIZE, 0) == 0
    usable = memory[mmap.PAGESIZE : -mmap.PAGESIZE]
    for x in (usable[:3], usable[-3:]):
        with pytest.raises(KernelFault, match="race"):
            BYTES((1,), (2,), (x,))
    assert usable[:3].tolist() == usable[-3:].tolist() == [0, 1, 2]
    assert not usable[3:-3].any()


def test_one_element_goes_by_value_unless_the_kernel_takes_a_pointer():
    total = np.zeros(1, np.int64)
    COUNT((1,), (8,), (total, np.array([3], np.int64)))
    assert total == 24
    tensor = gpuops.zeros(1, "int64")
    COUNT((1,), (8,), (np.array([tensor.address], np.uint64), 2))
    assert tensor.get() == 16
    y = np.zeros(1, "f4")
    COPY((1,), (1,), (np.ones(1, "f4"), y, np.ones(1, i32)))
    assert y == 1


@pytest.mark.parametrize("dtype", [object, ">f4", "U1"])
def test_an_array_that_no_kernel_can_read_is_refused(dtype):
    with pytest.raises(DTypeError, match=r"argument 0 .* which a kernel cannot read"):
        copy(np.zeros(4, dtype), np.zeros(4, "f4"), 4)


def test_a_device_with_memory_of_its_own_gets_copies_at_each_launch(monkeypatch):
    monkeypatch.setattr(CpuDevice, "is_cpu", False)
    x = np.arange(8, dtype="f4")
    bound = COPY.bind((1,), (4,), (x[::-1], x[:4], i32(-1)))
    x[7] = 70
    bound()
    assert x.tolist() == [70, 6, 5, 4, 4, 5, 6, 70]
