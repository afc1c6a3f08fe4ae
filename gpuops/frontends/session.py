"""A session sanitizes and counts every launch, and remembers each fault, even a caught one."""

import logging
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from gpuops.ambient import shared_with_other_threads
from gpuops.emulator.options import current_options, launching
from gpuops.errors import DeviceError, GpuopsError, KernelFault, UsageError
from gpuops.frontends.journal import Incident, append
from gpuops.frontends.patching import front_ends, open_device
from gpuops.frontends.waivers import RECOVERABLE, UNSUPPORTED, Waiver
from gpuops.harness.places import Place

if TYPE_CHECKING:  # a program may set up NumPy's threads before it imports it
    from gpuops.devices.protocol import Device
    from gpuops.emulator.faults import FindingOrigin


class EmulationSession:
    def __init__(
        self, device: str = "cpu", waivers: Iterable[Waiver] = (), journals: Iterable[str] = ()
    ) -> None:
        self.waivers, self._journals = tuple(waivers), tuple(journals)
        self.launches = 0
        self.incidents: list[Incident] = []
        self._device_name = emulating_device(device, is_chosen=True)
        self._unchecked: dict[str, set[str]] = {}

    @property
    def device(self) -> "Device":
        return open_device(self._device_name)

    @contextmanager
    def active(self) -> Iterator[None]:
        with (
            environment(GPUOPS_DEVICE=self._device_name),
            launching(sanitize=True, monitor=self),
            shared_with_other_threads(),
            front_ends(self._device_name),
        ):
            yield

    def count_launch(self) -> None:
        self.launches += 1
        for path in self._journals:
            append(path, None)

    def record(self, incident: Incident) -> None:
        self.incidents.append(incident)
        for path in self._journals:
            append(path, incident)

    def note_error(self, kernel: str, error: GpuopsError) -> None:
        if incident_of(error) is None:  # it passes several layers on its way up
            vars(error)["_incident"] = incident = self._incident(kernel, error)
            self.record(incident)

    def waives(self, kernel: str, error: GpuopsError) -> bool:
        incident = self._incident(kernel, error)
        is_new = incident.kind in RECOVERABLE and incident.kind not in self.unchecked(kernel)
        if is_waived := bool(incident.waiver and is_new):
            self._unchecked.setdefault(kernel, set()).add(incident.kind)
            self.record(incident)
        return is_waived

    def unchecked(self, kernel: str) -> set[str]:
        return self._unchecked.get(kernel, set())

    def _incident(self, kernel: str, error: GpuopsError) -> Incident:
        kind = UNSUPPORTED if isinstance(error, DeviceError) else "refused"
        cause = None
        if isinstance(error, KernelFault):
            kind, cause = error.kind, error.cause
        waiver = next((str(waiver) for waiver in self.waivers if waiver.covers(kernel, kind)), "")
        test = os.environ.get("PYTEST_CURRENT_TEST", "").removesuffix(" (call)")
        return Incident(kernel, kind, str(error), str(cause or error), waiver, test, _places(error))


def _places(error: GpuopsError) -> tuple[Place, ...]:
    """Called within the launch, so the program's own line is still on the stack."""
    from gpuops.emulator.faults import origin_of
    from gpuops.harness.locating import innermost_users_line, places_of

    return places_of(origin_of(error), innermost_users_line(traceback.walk_stack(None)))


def emulating_device(name: str | None, is_chosen: bool) -> str:
    """A GPU that is only the default of a project or a machine gives way to the CPU device."""
    if name and name.partition(":")[0] == "cpu":
        return name
    if is_chosen and name not in (None, "auto"):
        raise UsageError(f"kernels are emulated on cpu or cpu:sm_NN, and not on {name!r}")
    return "cpu"


def incident_of(error: BaseException) -> Incident | None:
    """What a session recorded for this error."""
    return vars(error).get("_incident")


def report_finding(origin: "FindingOrigin", kind: str, message: str) -> None:
    """Fails the session, or the `check` that is running, and lets the program go on."""
    options, kernel = current_options(), origin.kernel
    fault = KernelFault(message, kind=kind, cause=(kind, kernel))
    fault._origin = origin
    if options.log:
        options.log.note(fault)
    elif options.monitor:
        options.monitor.note_error(kernel, fault)


def report_gap(message: str) -> None:
    """Says what goes unchecked: in the run's summary, since pytest hides a passing test's log."""
    session = current_options().monitor
    journals = session._journals if isinstance(session, EmulationSession) else ()
    for path in journals:
        append(path, message)
    if not journals:
        _warn_once(message)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("gpuops").warning(message)


@contextmanager
def environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
