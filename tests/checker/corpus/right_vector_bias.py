import numpy as np

from tests.checker.harness import check


def reference(x, bias):
    return x + bias


def run(kernel):
    def launch(x, bias, y):
        kernel((len(x),), (64,), (x, bias, y, np.int32(len(bias) // 4)))

    signature = "x: f32[R, C], bias: f32[C] -> y: f32[R, C]"
    return check(launch, reference, signature=signature, where="C % 4 == 0")
