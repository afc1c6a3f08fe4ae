"""The operator behind the stored report and record. Work on the built-in ones cannot age those."""

import numpy as np

import gpuops

SOURCE = """extern "C" __global__ void k(const float* x, float* out, int n) {
    for (int i = threadIdx.x; i < n; i += 32) out[i] = __expf(x[i]);
}"""
KERNEL = gpuops.Kernel(SOURCE, "k")

gpuops.register(
    gpuops.Operator(
        "fast_exp",
        launch=lambda x, out: KERNEL((1,), (32,), (x, out, np.int32(out.size))),
        shape_rule=lambda x: x,
        inputs=["x"],
        dtypes=["float32"],
        reference=np.exp,
        tolerance=gpuops.Tolerance(ulp=8),
        domain=[gpuops.uniform(2, 3), gpuops.uniform(70, 80)],  # it is too coarse for the second
        domain_only=True,
        shapes=[[(12,)]],
    )
)
