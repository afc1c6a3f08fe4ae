import numpy as np

from tests.checker.harness import check


def reference(p, g, m, v, rate):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - rate * m / (np.sqrt(v) + 1e-8), m, v


def run(kernel):
    def launch(p, g, m, v, rate):
        kernel((-(-p.size // 256),), (256,), (p, g, m, v, rate, np.int64(p.size)))

    signature = "p: f32[N], g: f32[N], m: f32[N], v: f32[N], rate: f32 -> p, m, v"
    return check(launch, reference, signature=signature, where="v >= 0, 0 <= rate <= 1")
