"""Tiny operators for `--load`. They double on the host, so a run compiles nothing."""

import ctypes
import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.errors import OutOfMemory
from gpuops.files import scratch_folder

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def declare(name, mishap=lambda x: None, dtypes=("int32",), sizes=(6,), reference=lambda x: 2 * x):
    def launch(x, out):
        out.set(2 * x.get())
        mishap(x)

    return gpuops.Operator(
        name,
        launch,
        lambda x: x,
        inputs=["x"],
        dtypes=dtypes,
        reference=reference,
        tolerance=gpuops.Tolerance(ulp=4) if "float32" in dtypes else gpuops.Tolerance(),
        shapes=[[(size,)] for size in sizes],
    )


def fault(x):
    x.device.state = "faulted"


def fault_and_raise(x):
    fault(x)
    raise RuntimeError("as CuPy would, in a launcher that calls it")


def exhaust(x):
    raise OutOfMemory("cuda:0: Out of memory allocating 9,000,000,000 bytes")


def by_size(mishaps):
    """Only one case has each of these sizes, if it is not among the operator's largest two."""
    return lambda x: mishaps.get(x.size, lambda x: None)(x)


def nearly(x):
    return 2 * x * (1 + 2.0**-23) if x.dtype.kind == "f" else 2 * x


def leave_scratch(x):
    Path("scratch").write_text(str(scratch_folder()))
    os._exit(0)


def rant(x):
    raise ValueError("a lone \ud800" + "!" * 10**5)


DEATHS = {
    11: lambda x: ctypes.string_at(0),
    12: fault,
    13: lambda x: os.abort(),
    14: leave_scratch,
    15: fault,
    16: lambda x: ctypes.PyDLL(None).sleep(600),  # it keeps the interpreter lock
    17: lambda x: os.kill(os.getpid(), signal.SIGKILL),
    18: fault_and_raise,
    19: lambda x: ctypes.CDLL(None)._exit(7),
    20: fault,
}
TROUBLES = {7: exhaust, 8: lambda x: sys.exit(0), 9: lambda x: np.empty(1 << 60, np.uint8)}
TROUBLES |= {10: rant, 11: lambda x: pytest.importorskip("no_such_module")}


def wait(x):
    Path("waiting").touch()
    time.sleep(600)


for operator in [
    declare("my_good", dtypes=["float32", "int8", "int32"], sizes=[4, 6], reference=nearly),
    declare("my_bad", reference=lambda x: 2 * x + (x.size == 5), sizes=[3, 4, 5, 6, 7]),
    declare("deadly", by_size(DEATHS), sizes=[3, *DEATHS, 30, 31]),
    declare("troubled", by_size(TROUBLES), sizes=[3, *TROUBLES, 30, 31]),
    declare("waiting", by_size({5: wait}), sizes=[3, 5, 6, 7]),
    declare("vast", sizes=[1 << 37]),
]:
    gpuops.register(operator)
