"""Times calls on a GPU, and on the host."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from gpuops.bench.problems import Launching
from gpuops.bench.results import Timing
from gpuops.core.kernel import BoundKernel
from gpuops.core.tensor import Tensor
from gpuops.validation.case import Case

_WARM_UPS, _REPEATS = 5, 30
_HOLD_MICROSECONDS = 20_000  # for the host to queue every repeat
_HOST_CALLS = 200  # too few to fill the GPU's queue, so that no call waits
_BEYOND_L2 = 4


class Gpu(Protocol):
    """What timing needs beyond a device. Work is queued on one stream, and runs in order."""

    @property
    def l2_bytes(self) -> int: ...

    @property
    def versions(self) -> dict[str, str]: ...

    def hold(self, microseconds: int) -> None:
        """Keeps the stream busy."""

    def megahertz(self) -> float:
        """The SM clock during the last hold."""

    def flush_l2(self) -> None: ...

    def mark(self) -> Any:
        """Records an event, for `elapsed`."""

    def elapsed(self, start: Any, stop: Any) -> float:
        """In microseconds."""

    def synchronize(self) -> None: ...

    def copier(self, size: int) -> Launching: ...

    def peers(self, case: Case, inputs: Sequence[Tensor]) -> Mapping[str, Launching]:
        """The same operator in other libraries, by their names. A call may raise anything."""

    def bare(self, launch: BoundKernel) -> Launching:
        """The launch with nothing of gpuops around it."""

    def as_array(self, tensor: Tensor) -> Any:
        """What a user would hold."""

    def release(self) -> None:
        """Gives back pooled memory, which another library may need."""


def device_time(gpu: Gpu, run: Launching, bytes_moved: int) -> Timing:
    """Repeats run back to back, so each pays for the writes that the one before left in L2."""
    run()  # it may compile
    gpu.synchronize()
    gpu.hold(_HOLD_MICROSECONDS)
    events = []
    for _ in range(_WARM_UPS + _REPEATS):
        if bytes_moved < _BEYOND_L2 * gpu.l2_bytes:
            gpu.flush_l2()
        start = gpu.mark()
        run()
        events.append((start, gpu.mark()))
    gpu.hold(100)  # to read the clock before it recovers from any throttling
    gpu.synchronize()
    return _summary([gpu.elapsed(*pair) for pair in events[_WARM_UPS:]])


def host_times(gpu: Gpu, runs: Mapping[str, Launching]) -> dict[str, Timing]:
    """They take turns, so that a busy moment of the host falls on all alike."""
    batches: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_WARM_UPS + _REPEATS):
        for name, run in runs.items():
            gpu.synchronize()
            start = time.perf_counter()
            for _ in range(_HOST_CALLS):
                run()
            batches[name].append(1e6 * (time.perf_counter() - start) / _HOST_CALLS)
    return {name: _summary(samples[_WARM_UPS:]) for name, samples in batches.items()}


def _summary(microseconds: list[float]) -> Timing:
    low, median, high = np.percentile(microseconds, [25, 50, 75]).tolist()
    median = max(median, 0.001)  # a launcher may launch nothing
    return Timing(round(median, 3), round((high - low) / median, 4))
