import numpy as np

from tests.checker.harness import check


def reference(x):
    from scipy.special import ndtr

    return x * ndtr(x)


def run(kernel):
    def launch(x, y):
        kernel((-(-x.size // 256),), (256,), (x, y, np.int64(x.size)))

    signature = "x: f32[N] -> y: f32[N]"
    return check(launch, reference, signature=signature)
