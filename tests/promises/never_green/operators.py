"""For `--load`: operators whose values are right, or which compare nothing."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gpuops

KERNELS = Path(__file__).with_name("kernels.cu")
POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()  # its thread is older than any launcher's call


def launcher(name):
    kernel = gpuops.Kernel.from_file(KERNELS, name)

    def launch(x, out):
        if x.size:
            kernel((-(-x.size // 256),), (256,), (x, out, np.int64(x.size)))

    return launch


def in_a_thread(launch):
    return lambda *tensors: POOL.submit(launch, *tensors).result()


def swallowing(launch):
    def careful(*tensors):
        with contextlib.suppress(RuntimeError):
            launch(*tensors)

    return careful


def gradient(name):
    launch = launcher(name)
    return {"x": lambda x, dout, dx: launch(dout, dx)}


def declare(name, launch, **changes):
    usual = {"reference": np.negative, "tolerance": gpuops.Tolerance(), "shapes": [[(200,)]]}
    return gpuops.Operator(
        name, launch, lambda x: x, inputs=["x"], dtypes=["float32"], **usual | changes
    )


def all_operators():
    right, negatives = launcher("right"), {"domain": gpuops.uniform(-2, -1), "domain_only": True}
    return [
        declare("my_right", right, gradient=gradient("right")),
        declare("my_racy", launcher("racy")),
        declare("my_unwritten", launcher("unwritten")),
        declare("my_racy_gradient", right, gradient=gradient("racy")),
        declare("my_threaded", in_a_thread(launcher("racy"))),
        declare("my_swallowed", swallowing(launcher("past_the_end"))),
        declare("vain_nan", launcher("logarithm"), reference=np.sqrt, **negatives),
        declare("vain_exempt", right, tolerance=gpuops.Tolerance(exempt=lambda _, x: True)),
        declare("vain_hosted", lambda x, out: out.set(-x.get())),
        declare("vain_loose", right, tolerance=gpuops.Tolerance(atol=100)),
        declare("chatty", launcher("chatty")),
    ]
