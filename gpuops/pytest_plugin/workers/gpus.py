"""Gives each worker one GPU, before anything in it can start CUDA."""

import inspect
from collections import Counter
from typing import Any, NamedTuple

from gpuops.compiler import driver

Gateway = Any  # execnet's link to a worker

_PRINT_COUNT = "\nfound = probe_driver()\nprint(found.devices if found else 0)"


class GpuSlot(NamedTuple):
    machine: str  # empty for this one
    number: int  # among those that the user left visible

    @property
    def label(self) -> str:
        return f"cuda:{self.number}" + (f"@{self.machine}" if self.machine else "")


class GpuPool:
    def __init__(self, device: str) -> None:
        self._device = device
        self._visible: dict[tuple[str, str], list[str]] = {}
        self.taken: dict[str, GpuSlot] = {}  # by gateway's id

    def assign(self, gateway: Gateway) -> None:
        """Takes the GPU with the fewest workers. Where there is none, the worker says why."""
        if not self._device.startswith(("auto", "cuda")):
            return
        spec = gateway.spec
        machine = spec.via or spec.ssh or spec.socket or ""
        if (key := (machine, repr(spec.env))) not in self._visible:
            self._visible[key] = _visible_gpus(gateway)
        names, wanted = self._visible[key], self._device.partition(":")[2]
        gpus = [GpuSlot(machine, i) for i in range(len(names)) if not wanted or i == int(wanted)]
        if gpus:
            gpu = self.taken[gateway.id] = min(gpus, key=Counter(self.taken.values()).__getitem__)
            gateway.remote_exec(_set_visible, name=names[gpu.number]).waitclose()


def _visible_gpus(gateway: Gateway) -> list[str]:
    """As CUDA_VISIBLE_DEVICES would name them: by index or by UUID."""
    channel = gateway.remote_exec(_probe, script=inspect.getsource(driver) + _PRINT_COUNT)
    variable, output = channel.receive()
    channel.waitclose()
    count = int(output) if output.isdecimal() else 0
    names = map(str, range(count)) if variable is None else variable.split(",")
    return [name.strip() for name in names][:count]  # CUDA stops at an entry that is no GPU


# execnet sends only the source of these two, and runs it in the worker.


def _probe(channel: "Any", script: str) -> None:
    """Asks in another process, since the driver reads the variable only once."""
    import os
    import subprocess
    import sys

    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    channel.send((os.environ.get("CUDA_VISIBLE_DEVICES"), output.strip()))


def _set_visible(channel: "Any", name: str) -> None:
    import os

    os.environ["CUDA_VISIBLE_DEVICES"] = name
