import numpy as np

from tests.checker.harness import check


def reference(x):
    return x.repeat(2, axis=0).repeat(2, axis=1)


def run(kernel):
    def launch(x, out):
        if x.size:
            kernel((min(-(-out.size // 128), 65535),), (128,), (x, out, *map(np.int64, x.shape)))

    signature = "x: f32[H, W] -> out: f32[2 * H, 2 * W]"
    return check(launch, reference, signature=signature)
