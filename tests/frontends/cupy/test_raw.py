"""`RawKernel` and `RawModule`."""

import pickle
import sys

import numpy as np
import pytest

import gpuops
from gpuops.compiler.cccl import cupy_headers
from gpuops.core.kernel import inspect_source, source_of
from gpuops.errors import DeviceError, KernelFault
from gpuops.frontends.cupy.modules import modules

SOURCE = r"""
__constant__ float factor = 1;
extern "C" __global__ void scale(const float* x, float* y, float a, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = factor * a * x[threadIdx.x];
}
extern "C" __global__ void staged(char* y, int last) {
    extern __shared__ char bytes[];
    bytes[last] = 7;
    *y = ((volatile char*)bytes)[last];
}
template <typename T> __global__ void clear(T* y) { *y = 0; }
__global__ void mangled(float* y) { *y = factor; }
"""
ONE = np.float32(1)


@pytest.fixture(scope="module")
def module():
    return modules()["cupy"].RawModule(code=SOURCE, name_expressions=["clear<int>", "mangled"])


@pytest.fixture
def scale(module):
    return lambda x, y, a=ONE, n=4: module.get_function("scale")((1,), (8,), (x, y, a, n))


def test_a_view_has_exact_bounds_and_a_fault_quotes_its_line(cp, scale):
    x = cp.ones(8, "f")
    with pytest.raises(KernelFault, match=r"RawModule\.cu:4.*y\[threadIdx\.x\] = ") as caught:
        scale(x, cp.zeros(8, "f")[:3])
    assert caught.value.kind == "out-of-bounds"


def test_overlapping_views_race(cp, scale):
    x = cp.arange(8, dtype="f")
    with pytest.raises(KernelFault) as caught:
        scale(x[:4], x[1:5])
    assert caught.value.kind == "race"


@pytest.mark.parametrize(
    "write",
    ["x[2] = 1", "x[[2]] = 1", "x[2:].fill(1)", "x[::2] = 1", "cp.negative(ONE, out=x[2])",
     "x[2:3].set(np.ones(1, 'f'))", "(x.data + 8).memset(0, 4)",
     "scale(cp.ones(1, 'f'), x[2:], n=1)"],
)  # fmt: skip
def test_empty_is_unwritten_until_each_element_is_written(cp, scale, write):
    x, y = cp.empty(4, "f"), cp.empty(4, "f")
    exec(write, {"x": x, "cp": cp, "np": np, "ONE": ONE, "scale": scale})
    scale(x[2:], y, n=1)
    assert cp.isnan(y).tolist() == [False, True, True, True]
    with pytest.raises(KernelFault) as caught:
        scale(x[1:], y, n=2)
    assert caught.value.kind == "uninitialised"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": np.ones(4, "f")}, "numpy.ndarray, and a RawKernel takes CuPy's arrays"),
        ({"x": np.ones(1, "f")}, "is float32, but the kernel takes a pointer"),
        ({"a": 1.0}, "is float64, but the kernel takes a float: pass np.float32"),
        ({"a": 1}, "pass np.float32"),
        ({"n": 1 << 32}, "does not fit the 32 bits"),
        ({"n": [4]}, "not this list"),
    ],
)
def test_no_argument_is_converted(cp, scale, change, cause):
    with pytest.raises(TypeError, match=cause):
        scale(**{"x": cp.ones(4, "f"), "y": cp.ones(4, "f")} | change)


def test_the_grid_is_a_tuple_and_an_empty_one_runs_a_block(cp, module):
    y, clear = cp.ones(1, "i"), module.get_function("clear<int>")
    with pytest.raises(TypeError, match="the grid as a tuple"):
        clear([1], (1,), (y,))
    clear((0,), (1,), (y,))
    assert y.item() == 0


def test_subnormals_are_flushed_as_cupy_has_it(cp, scale):
    y = cp.ones(4, "f")
    scale(cp.full(4, 1e-40, "f"), y)
    assert not y.any()


def test_a_kernel_is_found_only_by_its_symbol_or_a_name_expression(cp, module):
    for name in ("clear", "absent"):
        with pytest.raises(cp.cuda.driver.CUDADriverError, match="NOT_FOUND"):
            module.get_function(name)
    with pytest.raises(cp.cuda.driver.CUDADriverError, match='extern "C"'):
        cp.RawKernel(SOURCE, "mangled").compile()
    with pytest.raises(cp.cuda.compiler.CompileException, match="nonsense"):
        cp.RawKernel('extern "C" __global__ void k() { nonsense; }', "k")((1,), (1,), ())


def test_the_kernels_of_a_module_share_its_constants(cp):
    module = cp.RawModule(code=SOURCE, name_expressions=["clear<int>", "mangled"])
    host, y = np.array([3], "f"), cp.empty(2, "f")
    module.get_global("factor").copy_from_host(host.ctypes.data, 4)
    module.get_function("mangled")((1,), (1,), (y,))
    module.get_function("scale")((1,), (1,), (y, y[1:], ONE, 1))
    assert y.tolist() == [3, 9]
    with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="within an allocation of 4"):
        module.get_global("factor").memset(0, 8)


def test_more_than_48_kb_of_shared_memory_must_be_asked_for(cp, module):
    staged, y = module.get_function("staged"), cp.empty(1, "i1")
    with pytest.raises(KernelFault, match="max_dynamic_shared_size_bytes is 49,152"):
        staged((1,), (1,), (y, 59_999), shared_mem=60_000)
    staged.max_dynamic_shared_size_bytes = 60_000
    staged((1,), (1,), (y, 59_999), shared_mem=60_000)
    assert y.item() == 7


def test_a_kernel_that_has_run_can_be_pickled(cp, module, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cp)
    y, clear = cp.ones(1, "i"), module.get_function("clear<int>")
    pickle.loads(pickle.dumps(clear))((1,), (1,), (y,))
    assert y.item() == 0


@pytest.mark.skipif(not cupy_headers(), reason="needs CuPy's headers")
def test_cucomplex_is_translated(cp):
    source = '#include <cuComplex.h>\nextern "C" __global__ void k(cuComplex* z) { *z *= *z; }'
    z = cp.full(1, 2j, "F")
    cp.RawKernel(source, "k", translate_cucomplex=True)((1,), (1,), (z,))
    assert z.item() == -4


def test_a_path_may_hold_ptx_and_not_a_cubin(cp, tmp_path):
    path, y = tmp_path / "kernels", cp.empty(1, "i1")
    path.write_text(inspect_source(source_of(gpuops.Kernel(SOURCE, "staged"))).ptx)
    cp.RawModule(path=str(path)).get_function("staged")((1,), (1,), (y, 0), shared_mem=1)
    assert y.item() == 7
    path.write_bytes(b"\x7fELF")
    with pytest.raises(DeviceError, match="is machine code"):
        cp.RawModule(path=str(path)).compile()
