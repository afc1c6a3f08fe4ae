"""What `torch.cuda` and `torch.accelerator` answer. All work is done by the time a call returns."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from gpuops.errors import DeviceError
from gpuops.frontends.emulated_gpu import EmulatedGpu
from gpuops.frontends.torch.placement import GPU, is_gpu

_MEMORY_COUNTS = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
_WITHOUT_EFFECT = "synchronize empty_cache set_stream reset_peak_memory_stats"
_NativeGenerator = torch.Generator


def _answer(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class HostEvent:
    """Its times are the host's, and say nothing of a GPU."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "HostEvent") -> float:
        return 1000 * (end_event._seconds - self._seconds)

    query, wait, synchronize = _answer(True), _answer(None), _answer(None)


class HostStream(nullcontext["HostStream"]):
    device, device_index, cuda_stream, stream_id, priority = GPU, 0, 0, 0, 0

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(self)

    def record_event(self, event: HostEvent | None = None) -> HostEvent:
        event = event or HostEvent()
        event.record()
        return event

    query, is_capturing = _answer(True), _answer(False)
    wait_event = wait_stream = synchronize = _answer(None)


class DeviceScope(nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()


class _AnyGenerator(type(_NativeGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _NativeGenerator)


class HostGenerator(_NativeGenerator, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    def __new__(cls, device: object = "cpu") -> Any:
        return _NativeGenerator("cpu" if is_gpu(device) else device)


class RefusedGraph:
    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise DeviceError("the CPU device does not capture CUDA graphs")


def _select(device: object) -> None:
    is_gpu(device)  # which refuses a second GPU


def _common_answers() -> dict[str, Any]:
    stream = HostStream()
    return {
        **dict.fromkeys(_WITHOUT_EFFECT.split(), _answer(None)),
        **dict.fromkeys(_MEMORY_COUNTS.split(), _answer(0)),
        "is_available": _answer(True),
        "device_count": _answer(1),
        "current_stream": _answer(stream),
    }


def cuda_answers(gpu: EmulatedGpu) -> dict[str, Any]:
    """Names of `torch.cuda`. Its other queries are built on these."""
    properties = SimpleNamespace(
        name=gpu.name,
        major=gpu.capability // 10,
        minor=gpu.capability % 10,
        multi_processor_count=gpu.multiprocessors,
        total_memory=gpu.memory_bytes,
        regs_per_multiprocessor=gpu.registers,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=gpu.max_shared_bytes,
        shared_memory_per_multiprocessor=gpu.max_shared_bytes + 1024,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=gpu.resident_threads,
        warp_size=32,
        L2_cache_size=4 << 20,
        is_integrated=0,
        is_multi_gpu_board=0,
    )
    answers, generator = _common_answers(), torch.default_generator
    return answers | {
        **dict.fromkeys(["init", "ipc_collect", "reset_max_memory_allocated"], _answer(None)),
        **dict.fromkeys(["device", "device_of", "stream"], DeviceScope),
        **dict.fromkeys(["CUDAGraph", "graph", "make_graphed_callables"], RefusedGraph),
        **dict.fromkeys(
            ["manual_seed", "manual_seed_all"], lambda n: generator.manual_seed(int(n))
        ),
        **dict.fromkeys(["Stream", "ExternalStream"], HostStream),
        "Event": HostEvent,
        "default_stream": answers["current_stream"],
        "current_device": _answer(0),
        "set_device": _select,
        "get_device_properties": _answer(properties),
        "is_bf16_supported": _answer(True),
        "is_current_stream_capturing": _answer(False),
        "mem_get_info": _answer((gpu.memory_bytes, gpu.memory_bytes)),
        "default_generators": (generator,),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda new_state, device=None: generator.set_state(new_state),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state_all": lambda new_states: generator.set_state(new_states[0]),
    }


def accelerator_answers() -> dict[str, Any]:
    return _common_answers() | {
        "current_accelerator": _answer(torch.device("cuda")),
        "current_device_index": _answer(0),
        "set_device_index": _select,
        "device_index": DeviceScope,
    }


def nvtx_answers() -> dict[str, Any]:
    return dict.fromkeys(
        ["range_push", "range_pop", "range_start", "range_end", "mark"], _answer(0)
    )
