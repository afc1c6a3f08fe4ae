"""What real CuPy allows without a GPU. The arrays here point at memory that is never touched."""

import ctypes

import cupy
import numpy as np
import pytest
from cupy._core._scalar import CScalar

import gpuops
from gpuops import ops
from gpuops.devices import cuda
from gpuops.errors import OutOfMemory
from gpuops.numerics.dtypes import ALL_DTYPES
from tests.helpers import kernel, launch_of

BASE = 0x7F00_0000_0000


def array(shape, dtype="float32", address=BASE, device=0):
    memory = cupy.cuda.UnownedMemory(address, 1 << 30, None, device)
    return cupy.ndarray(shape, dtype, memptr=cupy.cuda.MemoryPointer(memory, 0))


@pytest.fixture(autouse=True)
def _as_if_for_an_h100(monkeypatch):
    """Planning and compiling need a GPU to tell only these."""
    monkeypatch.setattr(cuda.CudaDevice, "architecture", "sm_90")
    monkeypatch.setattr(cuda.CudaDevice, "max_shared_bytes", 227 << 10)


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "sliced": lambda a: a[1:, ::2],
    "reversed": lambda a: a[::-1, ::-3],
    "element": lambda a: a[2, 3, ...],
    "broadcast": lambda a: np.broadcast_to(a[:1], (9, 8)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_go_in_and_come_out_with_no_copy(view):
    host, base = np.zeros((6, 8), np.float32), array((6, 8))
    expected, given = VIEWS[view](host), VIEWS[view](base)
    tensor = gpuops.Tensor.from_cupy(given)
    back = tensor.to_cupy()
    assert tensor.address - BASE == expected.ctypes.data - host.ctypes.data
    assert tensor.address == back.data.ptr
    assert tensor.shape == back.shape == expected.shape
    assert tensor.strides == back.strides == expected.strides
    assert back.data.mem is base.data.mem
    assert base.data.ptr == BASE


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_every_dtype_is_shared(dtype):
    assert gpuops.Tensor.from_cupy(array((3,), dtype)).to_cupy().dtype == dtype


def test_bytes_before_the_first_element_can_be_reached():
    tensor = gpuops.Tensor.from_cupy(array((8,))[::-1])
    start, stop = tensor._span
    window = tensor._memory._bytes(start, stop - start)
    assert (window.data.ptr, window.size, window.flags.c_contiguous) == (BASE, 32, True)


def test_an_array_off_its_elements_alignment_is_refused():
    with pytest.raises(gpuops.ShapeError, match="not aligned"):
        gpuops.Tensor.from_cupy(array((4,), address=BASE + 2))


def test_unsupported_dtypes_and_mixed_places_are_refused_before_any_launch():
    with pytest.raises(gpuops.DTypeError, match="complex64"):
        ops.exp(array((4,), "complex64"))
    with pytest.raises(gpuops.DeviceError, match="cuda:0 and cuda:1"):
        ops.add(array((4,)), array((4,), device=1))
    with pytest.raises(gpuops.DeviceError, match="cpu and cuda:0"):
        ops.exp(array((4,)), device="cpu")
    with pytest.raises(gpuops.UsageError, match="all on the host or all on the device"):
        ops.add(array((4,)), np.ones(4, np.float32))
    with pytest.raises(gpuops.ShapeError, match="may overlap"):
        ops.exp(array((3, 4)), out=cupy.broadcast_to(array((4,)), (3, 4)))


def test_nothing_is_launched_for_empty_arrays():
    out = array((0, 4), address=BASE + 4096)
    assert ops.add(array((0, 1)), array((4,)), out=out) is out


def packed_by_cupy(scalar):
    held = CScalar(scalar)
    return ctypes.string_at(held.ptr, held.dtype.itemsize)


def test_cupy_packs_each_argument_as_the_cpu_device_does():
    x = array((5, 7))[::-1]
    values = [x, None, 3, 2**63, 1.5, True, np.float32(-0.0), np.int16(-2), np.ones(1, "bfloat16")]
    expected = [np.uint64(x.data.ptr), np.uint64(0), np.int64(3), np.uint64(2**63), np.float64(1.5)]
    expected += values[5:]
    probe = kernel("float*, float*, long, long, double, bool, float, short, short", "")
    scalars = probe.bind((1,), (1,), values).scalars()
    assert list(map(packed_by_cupy, scalars)) == [np.asarray(each).tobytes() for each in expected]


@pytest.mark.parametrize("name", ["add", "cos_sim"])
def test_an_operator_on_cupy_views_binds_their_addresses_and_a_whole_cubin(name):
    x, y = array((6, 8))[::-1], array((8,), address=BASE + 4096)
    out = array((6, 8) if name == "add" else (6,), address=BASE + 8192)
    tensors = [gpuops.Tensor.from_cupy(each) for each in (x, y, out)]
    launch = launch_of(gpuops.create(name).configure(*tensors[:2], out=tensors[2]))
    packed = list(map(packed_by_cupy, launch.scalars()))
    parameters = launch.module.program.signature(launch.name).parameters
    assert packed[:3] == [each.data.ptr.to_bytes(8, "little") for each in (out, x, y)]
    assert packed == [each.tobytes() for each in launch.scalars()]
    assert list(map(len, packed)) == [each.size for each in parameters]
    assert launch.module.path.read_bytes() == launch.module.program.cubin
    # The maths library picks flushing estimates itself, where it knows that they are safe.
    assert ".ftz" not in launch.module.program.ptx.replace(".approx.ftz", "")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (cupy.cuda.runtime.CUDARuntimeError(35), gpuops.DeviceError),
        (cupy.cuda.runtime.CUDARuntimeError(2), OutOfMemory),
        (cupy.cuda.memory.OutOfMemoryError(1 << 40, 0), OutOfMemory),
    ],
)
def test_errors_of_the_environment_do_not_blame_the_kernel(error, kind):
    translated = cuda.cuda_device(0).translate(error)
    assert type(translated) is kind
    assert str(error) in str(translated)


@pytest.mark.parametrize("status", [226, 700, 702, 710, 716, 721, 810, 911])
def test_an_illegal_access_is_a_fault_and_later_calls_say_why_they_fail(status, monkeypatch):
    monkeypatch.setattr(cuda.CudaDevice, "_fatal_error", None)
    device, error = cuda.cuda_device(0), cupy.cuda.runtime.CUDARuntimeError(status)
    assert isinstance(device.translate(error), gpuops.KernelFault)
    with pytest.raises(gpuops.DeviceError, match=f"cannot be used again.*{error}"):
        device.synchronize()


def test_a_second_call_on_cupy_arrays_launches_with_their_own_addresses(monkeypatch):
    launches, fresh = [], iter(range(BASE + 2**20, BASE + 2**21, 512))
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(
        cuda.CudaModule, "_kernel", lambda *_: lambda *given, shared_mem: launches.append(given)
    )
    subtract = gpuops.create("subtract")
    with cupy.cuda.using_allocator(lambda size: array((size,), "u1", next(fresh)).data):
        for start in (BASE, BASE + 8192):
            out = subtract(array((5, 8), address=start), array((8,), address=start + 4096))
            assert (type(out), out.shape, out.dtype) == (cupy.ndarray, (5, 8), "float32")
            assert launches[-1][2][:3] == (out.data.ptr, start, start + 4096)
    (*geometry, first), (*again, second) = launches
    assert (geometry, first[3:]) == (again, second[3:])
    assert first[0] != second[0]
