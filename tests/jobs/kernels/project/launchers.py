import ctypes
import time
from pathlib import Path

import numpy as np

import gpuops

kernel = gpuops.Kernel.from_file(Path(__file__).with_name("negate.cu"))


def negate(x, y):
    kernel((1,), (32,), (x, y, np.int32(x.size)))


def crash(x, y):
    ctypes.string_at(0)


def hang(x, y):
    time.sleep(600)


def reference(x):
    return -x
