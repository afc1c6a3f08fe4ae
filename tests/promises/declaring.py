"""Short ways to register an operator that should copy its input, for files that `--load` takes."""

import numpy as np

import gpuops
from tests.promises.running import HERE


def declare(name, launch=None, **fields):
    defaults = {
        "shape_rule": lambda x, *others, **attrs: x,
        "inputs": ["x"],
        "dtypes": ["float32"],
        "reference": lambda x: x,
        "tolerance": gpuops.Tolerance(),
        "shapes": [[(5, 35)]],
    }
    gpuops.register(gpuops.Operator(name, launch, **defaults | fields))


def kernel(name, file="copies.cu"):
    compiled = gpuops.Kernel.from_file(HERE / file, name)
    return lambda x, out: compiled((-(-x.size // 256),), (256,), (x, out, np.int64(x.size)))


def on_host(function):
    """A launcher that compiles nothing, for a fault that is only in the values."""

    def launch(*tensors, **attrs):
        *inputs, out = tensors
        with np.errstate(all="ignore"):
            result = function(*(each.get() for each in inputs), **attrs)
        out.set(np.broadcast_to(result, out.shape).astype(out.dtype))

    return launch


def wrong_where(condition):
    return on_host(lambda x: np.where(condition(x), np.array(77, x.dtype), x))


def ulps_up(count):
    """For positive float32."""
    return on_host(lambda x: (x.view(np.int32) + count).view(np.float32))


ONE_TO_TWO = {"domain": gpuops.uniform(1, 1.9), "domain_only": True}
