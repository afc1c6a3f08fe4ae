import math
from importlib import metadata

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuops
from gpuops.compiler import cccl, failures, program
from gpuops.compiler.includes import included_headers
from tests.emulator.everyday.running import KERNELS, blank, runner
from tests.helpers import kernel, on_device

run = runner("headers.cu")


def test_float_constants():
    f, d = np.finfo("f4"), np.finfo("f8")
    expected = [f.max, f.tiny, f.eps, d.max, d.tiny, d.eps] * 2
    expected += [f.min, f.smallest_subnormal, d.smallest_subnormal, -np.inf, np.inf, *[np.nan] * 3]
    expected += [math.pi, math.e, math.log(2), math.sqrt(0.5), 2 / math.sqrt(math.pi)]
    assert_array_equal(run("float_constants", 1, 1, blank(25, dtype="f8"))[0], expected)


def test_integer_ranges():
    ranges = map(np.iinfo, ["i1", "u1", "i2", "u2", "i4", "u4", "i8"])
    (out,) = run("integer_ranges", 1, 1, blank(7, 4, dtype="i8"))
    assert out.tolist() == [[each.min, each.max] * 2 for each in ranges]


def test_functions_have_both_names_and_take_integers():
    _, out = run("functions", 1, 1, np.float32([-2.5, 3]), blank(14, dtype="f8"), 4)
    assert out.tolist() == pytest.approx([-2.5, 3, 1, -2.5, 9, 2.5, 2, 2, 9, 16, 7, 2, -3, 3])


def stored(value, preamble="", options=()):
    out = on_device(blank(1, dtype="f8"))
    kernel("double* out", f"*out = {value};", preamble, options)((1,), (1,), (out,))
    return out.get()[0]


def test_what_nvcc_offers_unasked_needs_no_include():
    assert stored("uint32_t(M_PI) + std::min(1.f, INFINITY) + (INT_MAX < FLT_MAX)") == 5
    assert stored("pow(2.f, 3.0) + sqrt(4)") == 10


def test_a_source_may_define_those_names_itself():
    own = "typedef long int64_t; const float M_PI = 3; struct uint {};"
    assert stored("int64_t(M_PI) + (FLT_MAX > 1)", own) == 4


def test_a_users_header_comes_before_the_stand_in(tmp_path):
    (tmp_path / "math.h").write_text("#define M_PI 3")
    assert stored("M_PI", "#include <math.h>\n", [f"-I{tmp_path}"]) == 3


def test_the_cache_key_reads_none_of_cubs_headers():
    assert included_headers((KERNELS / "cub.cu").read_text(), "cub.cu", []) == {}


def test_cccl_is_found_inside_cupy_without_its_wheel(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(cccl.metadata, "distribution", absent)
    found = cccl.cccl.__wrapped__()
    monkeypatch.undo()
    monkeypatch.setattr(program, "cccl", lambda: found)
    assert all("cupy" in each.parts for each in found.folders)
    assert stored("CUB_MAJOR_VERSION", "#include <cub/version.cuh>\n") >= 2


def test_without_cccl_the_error_says_what_to_install(monkeypatch):
    for module in (program, failures):
        monkeypatch.setattr(module, "cccl", cccl.Cccl)
    with pytest.raises(gpuops.DeviceError, match="pip install 'nvidia-cuda-cccl"):
        stored("1", "#include <cub/cub.cuh>\n")


def test_a_missing_header_is_the_sources_fault():
    with pytest.raises(gpuops.CompileError, match=r"(?s)absent\.h.*the option -I"):
        stored("FROM_ABSENT", '#include "absent.h"\n')
