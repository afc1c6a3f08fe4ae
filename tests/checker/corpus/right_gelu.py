import numpy as np

from tests.checker.harness import check


def reference(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def run(kernel):
    def launch(x, y):
        kernel((-(-x.size // 256),), (256,), (x, y, np.int64(x.size)))

    signature = "x: f32[N] -> y: f32[N]"
    return check(launch, reference, signature=signature)
