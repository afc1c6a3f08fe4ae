import numpy as np

import gpuops
from gpuops.compiler.program import Source, compile_source


def on_device(values, device=None):
    values = np.asarray(values)
    tensor = gpuops.Tensor(values.shape, values.dtype, device=device).allocate()
    tensor.set(values)
    return tensor


def kernel(parameters, body, preamble="", options=()):
    """A kernel named `k`, whose body starts on line 2 if there is no preamble."""
    source = f'{preamble}extern "C" __global__ void k({parameters}) {{\n{body}\n}}'
    return gpuops.Kernel(source, "k", options)


def builds_for_sm_90(source: Source):
    return compile_source(source, "sm_90").cubin.startswith(b"\x7fELF")


def launch_of(plan):
    """The kernel launch of a plan that needs no copies."""
    (launch,) = plan._steps
    return launch
