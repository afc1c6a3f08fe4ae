"""The names of devices. Reading settings must not load a device."""

import re

from gpuops.emulator.targets import CPU_TARGETS
from gpuops.errors import UsageError

DEVICE_NAMES = f"auto, {', '.join(CPU_TARGETS)}, cuda or cuda:N"


def checked_device_name(name: object) -> str:
    if isinstance(name, str) and (
        name in CPU_TARGETS or re.fullmatch(r"auto|cuda(:[0-9]{1,4})?", name)
    ):
        return name
    raise UsageError(f"the device must be {DEVICE_NAMES}, not {name!r}")
