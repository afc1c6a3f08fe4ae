import numpy as np

from tests.checker.harness import check


def reference(q, k):
    return np.einsum("hd,hjd->hj", q, np.repeat(k, len(q) // len(k), axis=0))


def run(kernel):
    def launch(q, k, out):
        kernel((len(q),), (64,), (q, k, out, np.int32(len(q)), *map(np.int32, k.shape)))

    signature = "q: f32[H * G, D], k: f32[H, S, D] -> out: f32[H * G, S]"
    return check(launch, reference, signature=signature)
