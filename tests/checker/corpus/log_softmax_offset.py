import numpy as np

from tests.checker.harness import check


def reference(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def run(kernel):
    def launch(x, out):
        if x.size:
            kernel((len(x),), (32,), (x, out, np.int64(x.shape[1])))

    return check(launch, reference, ["float32"], "rows")
