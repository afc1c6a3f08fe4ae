import numpy as np

from tests.checker.harness import check


def reference(grad, ids, V):
    table = np.zeros((V, grad.shape[1]))
    np.add.at(table, ids, grad)
    return table


def run(kernel):
    def launch(grad, ids, V, table):
        kernel((-(-grad.shape[1] // 32),), (32, 8), (grad, ids, table, *map(np.int32, grad.shape)))

    signature = "grad: f32[T, D], ids: i32[T], V: i32 -> table: f32[V, D]"
    return check(launch, reference, signature=signature, where="0 <= ids < V", output_init=0)
