import sys

import pytest

import gpuops
from gpuops.compiler.driver import Driver
from gpuops.compiler.toolchain import toolchain
from gpuops.devices.discovery import choose_device, get_device

WORKING = Driver((13, 0), devices=1)


@pytest.mark.parametrize("driver", [None, Driver((13, 0), devices=0)])
def test_auto_takes_the_cpu_where_there_is_no_gpu(driver):
    assert choose_device("auto", driver) is get_device("cpu")


@pytest.mark.parametrize(
    ("name", "driver", "remedy"),
    [
        ("cuda", None, "there is no NVIDIA driver"),
        ("cuda:0", Driver((13, 0), devices=0), "CUDA_VISIBLE_DEVICES"),
        ("cuda:1", WORKING, "the last GPU is cuda:0"),
        ("auto", Driver((13, 0), devices=0, status=803), "error 803.*reinstall the driver"),
        ("auto", Driver((11, 8), devices=1), "upgrade it to 525"),
    ],
)
def test_a_gpu_that_is_wanted_or_there_is_never_replaced_by_the_cpu(name, driver, remedy):
    with pytest.raises(gpuops.DeviceError, match=remedy):
        choose_device(name, driver)


def test_a_driver_older_than_the_compiler_names_the_extra(monkeypatch):
    newer = type(toolchain())(**vars(toolchain()) | {"major": 13})
    monkeypatch.setattr("gpuops.devices.discovery.toolchain", lambda: newer)
    with pytest.raises(gpuops.DeviceError, match=r"cannot load what NVRTC.*\[cuda12\]"):
        choose_device("auto", Driver((12, 8), devices=1))


def test_a_gpu_without_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "gpuops.devices.cuda", raising=False)
    with pytest.raises(gpuops.DeviceError, match=r"CuPy does not import.*\[cuda13\]"):
        choose_device("auto", WORKING)


CHOOSE = """from gpuops.compiler.driver import Driver
from gpuops.devices.discovery import choose_device
choose_device("auto", Driver((13, 0), devices=1))"""


def test_real_cupy_failing_to_reach_the_gpu_is_an_error(python):
    result = python("-c", CHOOSE, CUDA_VISIBLE_DEVICES="")
    assert "DeviceError: there is a GPU, but CuPy cannot use it (cuda:0: cudaError" in result.stderr


def test_real_cupy_failing_to_make_its_cache_names_the_variable(python, tmp_path):
    (tmp_path / "file").touch()
    result = python("-c", CHOOSE, CUPY_CACHE_DIR=str(tmp_path / "file/cache"))
    assert "Point CUPY_CACHE_DIR at a writable folder" in result.stderr


def test_the_environment_gives_the_default(monkeypatch):
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")
    assert gpuops.Tensor((), "int8").device.name == "cpu"
    monkeypatch.setenv("GPUOPS_DEVICE", "gpu")
    assert get_device("cpu").name == "cpu"
    with pytest.raises(gpuops.UsageError, match="cpu:sm_90, cuda or cuda:N, not 'gpu'"):
        get_device()


@pytest.mark.parametrize("name", ["", "cuda:", "cuda:-1", "CPU", 0])
def test_bad_names_are_refused(name):
    with pytest.raises(gpuops.UsageError):
        get_device(name)
