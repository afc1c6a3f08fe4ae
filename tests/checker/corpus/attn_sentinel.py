import numpy as np

from tests.checker.harness import check


def reference(q, k, v):
    s = q @ k.T / 8
    top = s.max(-1, keepdims=True)
    p = np.exp(s - np.where(top == -np.inf, 0, top))
    total = p.sum(-1, keepdims=True)
    return np.where(total == 0, 0, p @ v / total)


def run(kernel):
    def launch(q, k, v, out):
        kernel((len(q),), (32,), (q, k, v, out, np.int32(len(k))))

    signature = "q: f32[Q, 64], k: f32[S, 64], v: f32[S, 64] -> out: f32[Q, 64]"
    return check(launch, reference, signature=signature)
