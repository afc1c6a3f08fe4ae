"""Lines of the built-in kernels that the quick tier leaves to these tests."""

import numpy as np

import gpuops
from gpuops.core.views import permuted
from gpuops.emulator.line_coverage.lcov import writing_lcov
from gpuops.emulator.options import sanitizing
from tests.helpers import on_device
from tests.line_coverage.tracefile import read_lcov


def test_a_python_scalar_beside_a_transposed_input(tmp_path):
    values = (np.arange(64 * 96) % 1000).astype(np.float16).reshape(64, 96)
    x, out = permuted(on_device(values, "cpu"), (1, 0)), on_device(np.zeros((96, 64), "f2"), "cpu")
    with writing_lcov(tmp_path / "lcov.info", "cpu", print), sanitizing():
        gpuops.ops.subtract(x, 2.5, out=out)
    np.testing.assert_array_equal(out.get(), values.T - 2.5)
    assert read_lcov(tmp_path / "lcov.info")["tiled.cuh"].count("pack.repeat_first()")


def test_prods_gradient_down_columns(tmp_path):
    x = np.exp2(np.random.default_rng(0).integers(-3, 4, (5, 256))).astype(np.float64)
    dout = np.arange(256.0)
    with writing_lcov(tmp_path / "lcov.info", "cpu", print), sanitizing():
        (found,) = gpuops.create("prod", axis=0).grad(
            (on_device(x, "cpu"),), on_device(dout, "cpu")
        )
    np.testing.assert_array_equal(found.get(), dout * x.prod(axis=0) / x)
    assert read_lcov(tmp_path / "lcov.info")["reduction.cuh"].count("states) state = op.identity")
