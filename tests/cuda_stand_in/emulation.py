"""All that the stand-in takes from the emulator."""

import re
from dataclasses import replace

from gpuops.devices.cpu import CpuBuffer, CpuDevice
from gpuops.emulator.module import LoadedProgram
from gpuops.emulator.options import LaunchOptions
from gpuops.emulator.targets import H100

MAX_SHARED_BYTES = CpuDevice().max_shared_bytes


def allocate(size):
    """A buffer of the device protocol."""
    return CpuBuffer(size)


def occupancy(*block):
    return H100.max_resident_blocks(*block) // H100.multiprocessors


def load(program):
    return LoadedProgram(replace(program, ptx=_with_a_clock(program.ptx)), buffer=CpuBuffer)


def launcher(module):
    """A function of a kernel's symbol, grid, block, arguments as bytes, and shared bytes."""
    # Unsanitized and unsampled whatever the caller has asked, as on a GPU.
    return lambda *launch: module.launch(*launch, LaunchOptions())


def _with_a_clock(ptx):
    """The emulator has none, and bench waits on one. Each reading moves this one on by 1 ms."""
    reading = r"mov\.u64\s+(%\w+), %(?:globaltimer|clock64);"
    ptx, readings = re.subn(reading, r"atom.global.add.u64 \1, [stand_in_clock], 1000000;", ptx)
    header = ".address_size 64"
    return ptx.replace(header, f"{header}\n.global .u64 stand_in_clock;", 1) if readings else ptx
