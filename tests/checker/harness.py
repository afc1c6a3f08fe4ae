"""Checks kernels of the two usual forms, with the launch that `gpuops check` gives them."""

import numpy as np

import gpuops
from tests.helpers import kernel


def launcher(kernel, index=np.int64):
    def launch(*tensors):
        shape = tensors[0].shape
        if blocks := shape[0] if len(shape) == 2 else -(-shape[0] // 256):
            kernel((blocks,), (256,), (*tensors, *map(index, shape)))

    return launch


def flat(expression, inputs="x", type="float", options=()):
    """A launcher for `out[i] = expression`, which sees each input's element by its letter."""
    pointers = "".join(f"const {type}* {each}s, " for each in inputs)
    loads = "".join(f"const auto {each} = {each}s[i];" for each in inputs)
    body = f"const long long i = blockIdx.x * 256LL + threadIdx.x;\nif (i >= n) return;\n{loads}\n"
    parameters = f"{pointers}{type}* out, long long n"
    return launcher(kernel(parameters, f"{body}out[i] = {expression};", options=options))


def serial_rows(body, output="float"):
    """A launcher for one thread a row, which sees `row`, `cols` and its own row's number `r`."""
    parameters = f"const float* x, {output}* out, long long rows, long long cols"
    prologue = "const long long r = blockIdx.x;\nconst float* row = x + r * cols;\n"
    each_row = kernel(parameters, prologue + body)

    def launch(x, out):
        if x.size:
            each_row((x.shape[0],), (1,), (x, out, *map(np.int64, x.shape)))

    return launch


def check(*arguments, **options):
    """On the CPU, where a wild access cannot end the process."""
    return gpuops.check(*arguments, device="cpu", **options)


def kinds(report):
    """Warnings end in a question mark."""
    return [each.kind for each in report.failures] + [f"{each.kind}?" for each in report.warnings]
