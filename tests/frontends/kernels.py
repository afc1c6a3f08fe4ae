"""What the programs of the tests beside this launch."""

import numpy as np

import gpuops

SOURCE = r"""
__global__ void fill(float* y) { y[threadIdx.x] = threadIdx.x; }
template <int STEP> __global__ void count(float* y) { y[0] += STEP * threadIdx.x; }
__global__ void texture(float* y, cudaTextureObject_t t) { y[0] = tex1Dfetch<float>(t, 0); }
"""


def launch(name, threads=4, *more):
    y = gpuops.zeros(4, "float32")
    gpuops.Kernel(SOURCE, name)((1,), (threads,), (y, *more))
    return y.get()


def right():
    assert launch("fill").tolist() == [0, 1, 2, 3]


def overrun():
    launch("fill", 5)


def race():
    launch("count<1>")


def unsupported():
    launch("texture", 1, np.uint64(0))
