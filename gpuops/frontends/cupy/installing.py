"""The front end for CuPy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.devices.protocol import Device
from gpuops.frontends.cupy import redirecting
from gpuops.frontends.cupy.replacing import replaced


@contextmanager
def installed(device: Device) -> Iterator[None]:
    """Each launch finds the device for itself, since a `check` inside may choose another."""
    if "cupy" not in sys.modules:
        with replaced():
            yield
    else:
        with redirecting.installed(device), redirecting.functions_redirected():
            yield
