"""Exact counts of what launches on the CPU device ask of memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuops.compiler.program import Source
from gpuops.compiler.resources import Resources, resources_of
from gpuops.core.tensor import Tensor
from gpuops.emulator.counting.probes import add_probes
from gpuops.emulator.counting.requests import GlobalAccess, SharedAccess
from gpuops.emulator.native.abi import BUFFER_SHIFT
from gpuops.emulator.options import launching
from gpuops.emulator.ptx.syntax import Location
from gpuops.emulator.targets import H100


@dataclass(frozen=True)
class LaunchCounts:
    source: Source
    kernel: str
    global_accesses: list[GlobalAccess]
    shared_accesses: list[SharedAccess]
    architecture: str

    @property
    def resources(self) -> Resources:
        """It takes a compile for a GPU."""
        return resources_of(self.source, self.kernel, self.architecture)


def place(location: Location) -> str:
    """A line and those that it was called from, the innermost first."""
    lines = [f"{Path(frame.file).name}:{frame.line}" for frame in location]
    if len(lines) > 4:
        lines[2:-1] = ["..."]
    return " from ".join(lines) or "?"


class Counts:
    """Of one or more launches. A tensor stands for the whole buffer that holds it."""

    def __init__(self) -> None:
        self.launches: list[LaunchCounts] = []

    def accesses(self, *tensors: Tensor) -> list[GlobalAccess]:
        """To these tensors, or else to all global memory."""
        slots = {tensor.address >> BUFFER_SHIFT for tensor in tensors}
        everything = (access for launch in self.launches for access in launch.global_accesses)
        return [access for access in everything if not slots or access.buffer in slots]

    def widths(self, *tensors: Tensor) -> dict[int, int]:
        """For each width of access, the bytes that it moved."""
        moved: Counter[int] = Counter()
        for access in self.accesses(*tensors):
            moved[access.width] += access.needed
        return dict(sorted(moved.items(), reverse=True))

    def sector_efficiency(self, *tensors: Tensor) -> float:
        return _efficiency(self.accesses(*tensors))

    def bytes_read(self, tensor: Tensor) -> int:
        return sum(access.needed for access in self.accesses(tensor) if not access.writes)

    def reads(self, tensor: Tensor) -> float:
        """How many times its bytes were read, on average."""
        return self.bytes_read(tensor) / tensor.nbytes

    def worst_conflict(self) -> tuple[int, str]:
        """The worst bank conflict's ways and source line. One way is no conflict, at no line."""
        conflicts = [
            (access.ways, place(access.location))
            for launch in self.launches
            for access in launch.shared_accesses
            if access.ways > 1
        ]
        return max(conflicts, key=lambda conflict: conflict[0], default=(1, ""))

    def by_line(self) -> list[str]:
        """Each launch, with the accesses of each source line."""
        return [line for launch in self.launches for line in _describe(launch)]


def _describe(launch: LaunchCounts) -> Iterator[str]:
    registers, spills, local, shared = launch.resources
    yield (
        f"{launch.kernel}: {registers} registers, {spills} bytes of spills, "
        f"{local} bytes of local memory, {shared} of static shared memory"
    )
    lines: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for space, accesses in (("global", launch.global_accesses), ("shared", launch.shared_accesses)):
        for access in accesses:
            what = f"{space} {'write' if access.writes else 'read'} of {access.width} bytes"
            lines[what, place(access.location)].append(access)
    for (what, where), alike in lines.items():
        if isinstance(alike[0], GlobalAccess):
            cost = f"{_efficiency(alike):.1%} of sectors needed"
        else:
            ways = max(access.ways for access in alike)
            cost = f"{ways}-way conflict" if ways > 1 else "no conflict"
        yield f"  {what}: {sum(access.requests for access in alike):,} requests, {cost}, at {where}"


def _efficiency(accesses: list[GlobalAccess]) -> float:
    touched = sum(access.touched for access in accesses)
    return sum(access.needed for access in accesses) / touched if touched else 1.0


@contextmanager
def counting(architecture: str = H100.name) -> Iterator[Counts]:
    """Counts the launches on the CPU device inside. They run without the sanitizer."""
    counts = Counts()

    def note(source: Source, kernel: str, accesses: list[GlobalAccess | SharedAccess]) -> None:
        to_global = [access for access in accesses if isinstance(access, GlobalAccess)]
        to_shared = [access for access in accesses if isinstance(access, SharedAccess)]
        counts.launches.append(LaunchCounts(source, kernel, to_global, to_shared, architecture))

    with launching(listener=note, passes=(add_probes,)):
        yield counts
