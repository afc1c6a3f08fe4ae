import numpy as np

import gpuops

gpuops.register(
    gpuops.Elementwise(
        "doubled",
        "x > 0 ? x + x : x",
        inputs=["x"],
        dtypes=["int32"],
        reference=lambda x: np.add(x, x),
        tolerance=gpuops.Tolerance(ulp=0, reason="integers are exact"),
    )
)
