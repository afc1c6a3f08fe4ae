"""Calls a launcher under every check that the device has, so that no fault is lost."""

import threading
from collections.abc import Callable
from typing import Any

from gpuops.ambient import shared_with_other_threads
from gpuops.devices.protocol import Device
from gpuops.emulator.options import LaunchLog, launching
from gpuops.errors import GpuopsError

# Another thread's launch counts as the launcher's, so only one launcher may run at a time.
ONE_AT_A_TIME = threading.RLock()


def watched(
    launch: Callable[[], object], device: Device, sanitize: bool = True, **options: Any
) -> LaunchLog:
    """Raises the first fault, even one that the launcher caught. `options` are a launch's."""
    __tracebackhide__ = True
    log = LaunchLog()
    with (
        ONE_AT_A_TIME,
        launching(sanitize=sanitize, log=log, **options),
        shared_with_other_threads(),
    ):
        try:
            launch()
        except (Exception, SystemExit) as error:
            if not log.error:
                if not isinstance(error, GpuopsError):
                    device.synchronize()  # CuPy's own error may be a fault, which this raises
                raise
        if log.error:
            raise log.error
        device.synchronize()
    return log
