import pytest

from gpuops.devices.discovery import get_device
from gpuops.emulator.targets import CPU_TARGETS


@pytest.fixture
def devices():
    """Each target of the CPU device, or else the chosen GPU, which then checks the models."""
    device = get_device()
    return [get_device(name) for name in CPU_TARGETS if ":" in name] if device.is_cpu else [device]
