"""PyTorch code that says `cuda`."""

import copy
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.overrides import _get_current_function_mode_stack
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner

from gpuops.errors import DeviceError
from gpuops.frontends.session import EmulationSession

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")


def saved_and_loaded(**options):
    file = io.BytesIO()
    torch.save(torch.ones(2), file)
    file.seek(0)
    return torch.load(file, **options)


def by_default():
    with torch.device("cuda"):
        return torch.arange(2)


def on_gpu():
    return torch.ones(2, device="cuda")


PLACES = {
    GPU: [
        on_gpu,
        by_default,
        lambda: torch.tensor([1, 2], device=0),
        lambda: torch.ones(2).cuda(),
        lambda: torch.ones(2).pin_memory().to("cuda:0", torch.half, non_blocking=True),
        lambda: torch.ones(2).to(device=GPU),
        lambda: torch.ones(2).to(on_gpu()),
        lambda: torch.ones(2).type_as(on_gpu()),
        lambda: torch.ones(2).type(on_gpu().type()),
        lambda: torch.ones(2).type(torch.cuda.HalfTensor).type(torch.int32),
        lambda: torch.as_tensor(np.ones(2), device="cuda"),
        lambda: torch.zeros_like(torch.ones(2), device="cuda"),
        lambda: torch.randn(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1)),
        lambda: on_gpu().new_zeros(3).half()[1:],
        lambda: torch.cat([on_gpu(), on_gpu()]) * torch.tensor(2),
        lambda: copy.deepcopy(on_gpu()),
        lambda: torch.nn.Linear(2, 2).to("cuda").weight,
        lambda: saved_and_loaded(map_location="cuda"),
    ],
    HOST: [
        lambda: torch.ones(2, pin_memory=True),
        lambda: torch.ones(2).exp().sort()[0],
        lambda: torch.from_numpy(np.ones(2)),
        lambda: on_gpu().cpu(),
        lambda: on_gpu().type(torch.FloatTensor),
        lambda: torch.as_tensor(on_gpu(), device="cpu"),
        lambda: torch.zeros_like(on_gpu(), device="cpu"),
        lambda: torch.nn.Linear(2, 2).cuda().cpu().weight,
        saved_and_loaded,
    ],
    torch.device("meta"): [lambda: on_gpu().to("meta")],
}


@pytest.mark.parametrize(("device", "make"), [(at, make) for at in PLACES for make in PLACES[at]])
def test_a_tensor_is_where_it_would_be_with_a_gpu(session, device, make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu) == (device, device == GPU, device == HOST)


def test_a_move_between_devices_copies_and_a_move_within_one_does_not(session):
    array = np.zeros(2)
    host = torch.from_numpy(array)
    for moved in (host.cuda(), *(torch.as_tensor(x, device="cuda") for x in (host, array))):
        moved += 1
        moved.cpu().add_(1)
        assert moved.cuda() is moved.to("cuda") is moved
        assert (moved.tolist(), array.tolist()) == ([1, 1], [0, 0])


class Doubled(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda")
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, dy):
        assert dy.is_cuda
        assert torch.empty(1, device=dy.device).isnan()
        return dy * torch.tensor(2.0, device="cuda")


def test_it_holds_in_backward_and_in_other_threads(session):
    def gradient():
        x = torch.ones(2, requires_grad=True)
        Doubled.apply(x.cuda()).sum().backward()
        return x.grad.tolist(), x.grad.device

    with ThreadPoolExecutor(1) as pool:
        assert gradient() == pool.submit(gradient).result() == ([2, 2], HOST)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's compiler, on import
def test_a_training_step_runs_as_it_is_written(session):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(), torch.nn.LayerNorm(4))
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    before, stream = model[0].weight.clone(), torch.cuda.Stream()
    for x in torch.utils.data.DataLoader(torch.randn(4, 4), batch_size=2, pin_memory=True):
        with torch.cuda.stream(stream), torch.cuda.device(0), torch.autocast("cuda"):
            assert model[0](x.cuda()).dtype == torch.float16
            y = torch.utils.checkpoint.checkpoint(
                torch.compile(model), x.cuda(), use_reentrant=False
            )
        torch.cuda.current_stream().wait_stream(stream)
        y[:, 0].sum().backward()
        optimizer.step()
        torch.cuda.synchronize()
    assert not torch.equal(before, model[0].weight)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("device_types", ["cuda", None])
def test_a_custom_operator_runs_its_cuda_kernel(session, device_types):
    @torch.library.custom_op(f"test::on_{device_types}", mutates_args=(), device_types=device_types)
    def tripled(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x * torch.tensor(3, device="cuda")

    tripled.register_autograd(lambda ctx, dy: tripled(dy))
    tripled.register_kernel("cpu", lambda x: -x)
    x = on_gpu().requires_grad_()
    tripled(x).sum().backward()
    assert (x.grad.tolist(), tripled(torch.ones(1)).item()) == ([3, 3], -1)


@pytest.mark.parametrize(("device", "capability"), [("cpu", (9, 0)), ("cpu:sm_80", (8, 0))])
def test_pytorch_and_triton_are_told_of_one_gpu(device, capability):
    with EmulationSession(device).active():
        assert torch.cuda.is_available()
        assert torch.cuda.get_device_capability() == capability
        assert divmod(driver.active.get_current_target().arch, 10) == capability
        assert "no GPU" in torch.cuda.get_device_name()
        assert driver.active.get_active_torch_device() == on_gpu().device


def test_a_second_gpu_and_graphs_are_refused(session):
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:1")
    with pytest.raises(DeviceError, match="CUDA graphs"):
        torch.cuda.CUDAGraph()


def test_nothing_stays_patched():
    def state():
        owners = torch, torch.cuda, torch.autograd, torch.version, threading.Thread, Autotuner
        names = [{name: id(value) for name, value in vars(owner).items()} for owner in owners]
        return names, driver._active, _get_current_function_mode_stack()

    before = state()
    with EmulationSession().active():
        tensor = on_gpu()
        assert state() != before
    assert state() == before
    assert tensor.device == HOST
