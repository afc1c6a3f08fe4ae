import numpy as np

from tests.checker.harness import check


def reference(q, k, v, table, lengths):
    rows = []
    for query, pages, length in zip(q, table, lengths, strict=True):
        s = k[pages].reshape(-1, 64)[:length] @ query / 8
        p = np.exp(s - s.max())
        rows.append(p @ v[pages].reshape(-1, 64)[:length] / p.sum())
    return np.stack(rows)


def run(kernel):
    def launch(q, k, v, table, lengths, out):
        kernel((len(q),), (32,), (q, k, v, table, lengths, out, np.int32(table.shape[1])))

    signature = (
        "q: f32[B, 64], k: f32[P, 16, 64], v: f32[P, 16, 64], table: i32[B, W], lengths: i32[B]"
        " -> f32[B, 64]"
    )
    return check(
        launch, reference, signature=signature, where="0 <= table < P, 1 <= lengths <= 16 * W"
    )
