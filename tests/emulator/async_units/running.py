import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.core.kernel import sibling
from gpuops.devices.discovery import get_device
from tests.helpers import on_device

HERE = Path(__file__).parent


def chosen_device(capability=90):
    device = get_device(None)
    if device.capability < capability or (capability == 90 and device.capability > 90):
        pytest.skip(f"needs sm_{capability}")
    return device


@cache
def _source(file):
    return gpuops.Kernel((HERE / file).read_text(), "", filename=str(HERE / file))


@cache
def kernel(file, name):
    return sibling(_source(file), name)


def run(file, name, threads, *arguments, blocks=1, device=None):
    """Gives the arrays back as the kernel left them."""
    device = device or chosen_device()
    given = [
        on_device(value, device) if isinstance(value, np.ndarray) else value for value in arguments
    ]
    given = [np.int32(value) if isinstance(value, int) else value for value in given]
    kernel(file, name)((blocks,), (threads,), given)
    return [value.get() for value in given if isinstance(value, gpuops.Tensor)]


def fault_of(file, name, *arguments, **options):
    with pytest.raises(gpuops.KernelFault) as caught:
        run(file, name, *arguments, **{"device": "cpu"} | options)
    return caught.value


def marked_lines(fault):
    """The capitals in the comments of the lines that it quotes."""
    return set(re.findall(r"  // ([A-Z_]+)$", str(fault), re.MULTILINE))


def numbered(file, enum):
    """The members of an enum that starts from 1."""
    names = re.search(rf"enum {enum} {{(.*?)}}", (HERE / file).read_text(), re.DOTALL)[1]
    return {name: number for number, name in enumerate(re.findall(r"[A-Z_]+", names), start=1)}
