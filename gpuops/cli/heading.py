"""The line that says what a run ran on."""

from gpuops import __version__
from gpuops.compiler.toolchain import toolchain
from gpuops.devices.protocol import Device


def describe_run(device: Device) -> str:
    return (
        f"gpuops {__version__} on {device.name} ({device.description}), NVRTC {toolchain().version}"
    )
