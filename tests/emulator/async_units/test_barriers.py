"""mbarriers by hand and through libcu++, on sm_80 as well."""

import numpy as np
import pytest

import gpuops
from gpuops.devices.discovery import get_device
from tests.emulator.async_units.running import chosen_device, fault_of, marked_lines, run

X = np.arange(1, 193, dtype=np.int32)


@pytest.fixture(params=["chosen", "cpu:sm_80"])
def device(request):
    return chosen_device(80) if request.param == "chosen" else get_device(request.param)


def test_a_warp_drops_out_of_the_later_phases(device):
    y, pending = run("barriers.cu", "rounds", 64, 0 * X[:96], 0 * X[:3], device=device)
    lanes = np.arange(32)
    assert y.tolist() == [*63 - lanes, *131 - lanes, *231 - lanes]
    assert pending[0] == 65
    assert 2 <= pending[1] <= 33


@pytest.mark.parametrize("how", [0, 1], ids=["noinc", "inc"])
def test_an_mbarrier_tracks_cp_async(device, how):
    assert (
        run("barriers.cu", "tracked_copies", 64, X, X[:64], how, device=device)[1] == X[63::-1]
    ).all()


def test_an_arrival_alone_does_not_land_cp_async():
    fault = fault_of("barriers.cu", "tracked_copies", 64, X, X[:64], 2)
    assert (fault.kind, marked_lines(fault)) == ("race", {"COPY", "READ"})


def test_a_long_wait_is_no_deadlock_while_others_work():
    assert (
        run("barriers.cu", "slow_arrival", 64, X[:1], 20_000, device=chosen_device(80))[0] == 20_000
    )


@pytest.mark.parametrize(
    ("expected", "arrivals", "words"),
    [
        (0, 1, "arrival count of 0"),
        (1 << 20, 1, "arrival count of 1048576"),
        (2, 3, "more arrivals than"),
        (2, 2, ".noComplete that completes"),
    ],
)
def test_the_rules_of_the_counts(expected, arrivals, words):
    run("barriers.cu", "counts", 1, 2, 1, device="cpu")
    assert words in str(fault_of("barriers.cu", "counts", 1, expected, arrivals))


def test_more_mbarriers_than_the_device_holds_are_no_fault_of_the_kernel():
    run("barriers.cu", "crowded", 1, 4096, device="cpu")
    with pytest.raises(gpuops.DeviceError, match="more than 4,096 mbarriers"):
        run("barriers.cu", "crowded", 1, 4097, device="cpu")


def test_cuda_barrier_with_memcpy_async(device):
    assert (
        run("libcudacxx.cu", "with_barrier", 64, X, X[:64], 1, device=device)[1] == X[63::-1]
    ).all()
    if device.is_cpu:
        fault = fault_of("libcudacxx.cu", "with_barrier", 64, X, X[:64], 0, device=device)
        assert (fault.kind, "an asynchronous copy" in str(fault)) == ("race", True)


def test_cuda_pipeline_with_a_producer_and_a_consumer(device):
    y = run("libcudacxx.cu", "with_pipeline", 64, X, 0 * X, 6, device=device)[1]
    assert (y.reshape(6, 32) == X.reshape(6, 32)[:, ::-1]).all()


def test_a_wait_with_a_time_limit_gives_up(device):
    assert run("libcudacxx.cu", "gives_up", 1, X[:1], device=device)[0] == 0
