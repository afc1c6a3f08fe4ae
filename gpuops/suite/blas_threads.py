"""Keeps a worker's BLAS to its share of the cores. Workers run this source before NumPy loads."""

import os

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def blas_thread_limits(workers: int) -> dict[str, str]:
    """Variables for a worker. None are given if the user has set any, as one overrides another."""
    if any(map(os.environ.get, _VARIABLES)):
        return {}
    return dict.fromkeys(_VARIABLES, str(max(len(os.sched_getaffinity(0)) // workers, 1)))
