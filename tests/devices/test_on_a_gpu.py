"""What the CPU device cannot show. On a GPU none of these skips, and on the stand-in two do."""

from pathlib import Path

import cupy
import numpy as np
import pytest

import gpuops
from gpuops import ops
from tests import cuda_stand_in
from tests.helpers import kernel

HOST = np.arange(1, 49, dtype=np.float32).reshape(6, 8)
COPY = cupy.RawKernel(
    """extern "C" __global__ void copy(const char* x, char* out, long long n) {
        const long long i = blockIdx.x * 256LL + threadIdx.x;
        if (i < n) out[i] = x[i & 0x7fffffff];
    }""",
    "copy",
)


@pytest.fixture(autouse=True)
def _on_the_gpu(gpuops_device):
    if gpuops_device.is_cpu:
        pytest.skip("needs a GPU")
    with cupy.cuda.Device(gpuops_device.index):
        yield


@pytest.fixture
def _real_gpu(gpuops_device):
    if cuda_stand_in.NAME in gpuops_device.description:
        pytest.skip("the stand-in runs neither CuPy's own kernels nor huge sizes")


def test_cupy_in_and_cupy_out_through_views():
    x = cupy.asarray(HOST)
    result = ops.divide(x.T[::-1], x[:, 0])
    assert isinstance(result, cupy.ndarray)
    assert np.array_equal(result.get(), HOST.T[::-1] / HOST[:, 0])


def test_out_is_written_where_it_is_even_over_an_input():
    x, expected = cupy.asarray(HOST), HOST.copy()
    ops.add(x[:-1], 1, out=x[1:])
    expected[1:] = HOST[:-1] + 1
    assert np.array_equal(x.get(), expected)


def test_numpy_arrays_go_to_the_gpu_and_back_and_stay_aliases():
    x, offset = np.arange(8, dtype=np.uint8), cupy.asarray(np.zeros(1, np.int32))
    source = "__global__ void k(char* x, char* y, int* at) { y[*at] = 9; y[1] = x[2]; }"
    gpuops.Kernel(source, "k")((1,), (1,), (x, x[2:], offset))
    assert x.tolist() == [0, 1, 9, 9, 4, 5, 6, 7]


def test_memory_of_another_library_is_borrowed_where_it_is(gpuops_device):
    x = cupy.asarray(HOST)
    buffer = gpuops_device.borrow(x.data.ptr, x.nbytes, x)
    assert buffer.address == x.data.ptr
    assert buffer.view(4, (2,), x.dtype, (4,)).data.ptr == x[0, 1:].data.ptr


def test_launches_go_to_the_current_stream():
    """A graph records only what is launched on the stream that captures it."""
    x, out = cupy.asarray(HOST), cupy.asarray(np.zeros_like(HOST))
    ops.add(x, x)  # loads the kernel, which must not happen during a capture
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        ops.add(x, x, out=out)
        graph = stream.end_capture()
        assert not out.get().any()
        graph.launch(stream)
        assert np.array_equal(out.get(), 2 * HOST)


def test_guards_are_checked_after_a_launch_on_another_stream(make_tensor):
    out = make_tensor((4,), "float32")
    late = kernel("float* x", "for (int i = 0; i < 100; ++i) __nanosleep(1000000); x[4] = 0;")
    with cupy.cuda.Stream(non_blocking=True):
        late((1,), (1,), (out,))
    assert "1 element(s) past its end" in out.damage("out")[0]
    out._memory.write(0, out._image)  # or the fixture would fail this test for it


def test_more_than_48_kb_of_shared_memory_is_asked_for():
    x = cupy.asarray(HOST)
    body = "extern __shared__ float s[]; s[25000] = x[1]; __syncthreads(); x[0] = s[25000];"
    kernel("float* x", body)((1,), (1,), (x,), shared_mem=100 << 10)
    assert x.get()[0, 0] == HOST[0, 1]


def test_too_much_shared_memory_is_a_fault():
    with pytest.raises(gpuops.KernelFault, match="bytes of shared memory"):
        kernel("", "")((1,), (1,), (), shared_mem=1 << 20)


def test_an_illegal_access_is_a_fault_and_ends_the_process_quietly(python):
    script = """import gpuops
from tests.helpers import kernel
tensor = gpuops.Tensor((1,), "int8").allocate()
kernel("char* x", "x[1LL << 44] = 1;")((1,), (1,), (tensor,))
for _ in range(2):
    try:
        tensor.get()
    except gpuops.GpuopsError as error:
        print(type(error).__name__)"""
    result = python("-c", script)
    assert (result.stdout.split(), result.stderr) == (["KernelFault", "DeviceError"], "")


@pytest.mark.usefixtures("_real_gpu")
def test_check_gives_any_cupy_code_real_arrays(check_kernel):
    def launch(x, out):
        out[...] = cupy.add(x, gpuops.zeros(x.shape, x.dtype)) * 2

    check_kernel(launch, lambda x: (x + 0) * 2, layouts="strided")


def copy_with_31_bit_index(x, out):
    COPY((-(-x.size // 256),), (256,), (x, out, np.int64(x.size)))


def copy_only_on_a_gpu(x, out):
    if not isinstance(x, cupy.ndarray):
        raise TypeError("so that the CPU device cannot screen it")
    copy_with_31_bit_index(x, out)


def test_check_takes_a_launcher_that_calls_a_raw_kernel():
    assert gpuops.check(copy_only_on_a_gpu, np.positive, ["int8"]).ok
    assert not gpuops.check(copy_only_on_a_gpu, np.invert, ["int8"]).ok
    (screened,) = gpuops.check(copy_with_31_bit_index, np.positive, ["int8"]).failures
    assert screened.kind == "index-overflow"


@pytest.mark.usefixtures("_real_gpu")
def test_check_runs_huge_sizes_in_the_full_tier():
    (failure,) = gpuops.check(copy_only_on_a_gpu, np.positive, ["int8"], tier="full").failures
    assert failure.kind == "index-overflow"


def test_a_ptx_file_runs_from_its_cubin():
    saxpy = gpuops.Kernel.from_file(Path(__file__).parents[1] / "core/saxpy.ptx")
    x, y = cupy.asarray(HOST), cupy.asarray(HOST)
    saxpy((1,), (64,), (np.float32(2), x, y, np.int32(x.size)))
    assert np.array_equal(y.get(), 3 * HOST)
