import numpy as np

from tests.checker.harness import check


def reference(x, positions):
    pairs = x.shape[1] // 2
    rates = (10000.0 ** (-np.arange(pairs) / pairs)).astype(np.float32)
    angle = (positions.astype(np.float32)[:, None] * rates).astype(np.float64)
    a, b, c, s = x[:, :pairs], x[:, pairs:], np.cos(angle), np.sin(angle)
    return np.concatenate([a * c - b * s, a * s + b * c], axis=1)


def run(kernel):
    def launch(x, positions, out):
        kernel((len(x),), (64,), (x, positions, out, np.int32(x.shape[1])))

    signature = "x: f32[T, 2 * D], positions: i32[T] -> out: f32[T, 2 * D]"
    return check(launch, reference, signature=signature, where="0 <= positions < 131072")
