import numpy as np

from tests.checker.harness import check


def reference(codes, zeros, scales):
    shifts = np.arange(0, 32, 4, dtype=np.uint32)
    q = (codes[:, None, :] >> shifts[:, None] & 15).reshape(-1, codes.shape[1]).astype(np.int64)
    z = ((zeros[:, :, None] >> shifts & 15).reshape(len(zeros), -1).astype(np.int64) + 1) % 16
    return (q - np.repeat(z, 32, axis=0)) * np.repeat(scales, 32, axis=0)


def run(kernel):
    def launch(codes, zeros, scales, out):
        words, n = codes.shape
        kernel((-(-n // 64), words), (64,), (codes, zeros, scales, out, np.int32(n)))

    signature = "codes: u32[K // 8, N], zeros: u32[K // 32, N // 8], scales: f16[K // 32, N]"
    signature += " -> out: f16[K, N]"
    return check(launch, reference, signature=signature, where="K % 32 == 0, N % 8 == 0")
