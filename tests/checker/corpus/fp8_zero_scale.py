import ml_dtypes
import numpy as np

from tests.checker.harness import check


def reference(x):
    x = x.astype(np.float32)
    scale = np.fmax.reduce(np.abs(x), axis=-1, keepdims=True, initial=0) / np.float32(448)
    y = np.clip(x / np.where(scale == 0, np.float32(1), scale), -448, 448)
    codes = np.where(np.isnan(y), np.uint8(0x7F), y.astype(ml_dtypes.float8_e4m3fn).view(np.uint8))
    return codes, scale[..., 0]


def run(kernel):
    def launch(x, codes, scales):
        if x.size:
            kernel((len(x),), (32,), (x, codes, scales, np.int64(x.shape[1])))

    return check(launch, reference, ["float32"], "rows")
