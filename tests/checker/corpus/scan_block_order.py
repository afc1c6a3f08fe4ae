import numpy as np

import gpuops
from tests.checker.harness import check


def launcher(kernel):
    def launch(x, out):
        if tiles := -(-x.size // 256):
            state = gpuops.zeros((tiles + 1,), "uint64")
            kernel((tiles,), (256,), (x, out, state, np.int64(x.size)))

    return launch


def run(kernel):
    return check(launcher(kernel), lambda x: np.cumsum(x, dtype=np.uint32), ["uint32"])
