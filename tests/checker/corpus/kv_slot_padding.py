import numpy as np

from tests.checker.harness import check


def reference(cache, keys, slots):
    flat = cache.reshape(-1, cache.shape[-1]).copy()
    flat[slots[slots >= 0]] = keys[slots >= 0]
    return flat.reshape(cache.shape)


def run(kernel):
    def launch(cache, keys, slots):
        kernel((len(keys),), (64,), (cache, keys, slots, np.int32(keys.shape[1])))

    signature = "cache: f16[P, 16, D], keys: f16[T, D], slots: i64[T] -> cache"
    return check(
        launch, reference, signature=signature, where="-1 <= slots < 16 * P, distinct(slots)"
    )
