"""For `--load`. These operators raise what their launcher sees, so each result's message has it."""

import json
import zlib

import numpy as np

import gpuops
from tests.promises.declaring import ONE_TO_TWO, declare, kernel
from tests.promises.running import HERE

MISALIGNMENT = gpuops.Kernel.from_file(HERE / "copies.cu", "misalignment")


def testify(**facts):
    raise gpuops.ValidationError(json.dumps(facts))


def layout_of(tensor):
    found = gpuops.Tensor((), "int32", device=tensor.device).allocate()
    MISALIGNMENT((1,), (1,), (tensor, found))
    return [*tensor.strides, int(found.get())]


def see_layouts(x, out):
    testify(x=layout_of(x), out=layout_of(out))


def see_shapes(x, y, out):
    testify(shapes=[x.shape, y.shape])


def see_data(x, out):
    values = x.get()
    distinct = np.unique(values.view(f"u{x.itemsize}")).size
    testify(digest=zlib.crc32(values.tobytes()), distinct=distinct)


def see_pairs(x, y, out):
    testify(distinct=np.unique(x.get().astype(int) * 256 + y.get()).size)


PAIR = {"inputs": ["x", "y"], "dtypes": ["int8"], "reference": np.minimum}
declare("sees_layouts", see_layouts, strided=True, **ONE_TO_TWO)
declare("sees_copies", see_layouts, **ONE_TO_TWO)
declare(
    "sees_shapes",
    see_shapes,
    shape_rule=lambda x, y: gpuops.TensorSpec(np.broadcast_shapes(x.shape, y.shape), x.dtype),
    shapes="broadcast",
    **PAIR,
)
declare("sees_data", see_data, dtypes=["float16", "bfloat16", "int16"], shapes="flat")
declare("sees_pairs", see_pairs, shapes="flat", **PAIR)
declare("sees_a_million", lambda x, out: testify(size=x.size), dtypes=["int8"], shapes="flat")

# A fault names its kernel, and the engine names a kernel by its path and its index's width.
gpuops.register(
    gpuops.Elementwise(
        "traps",
        "__trap(), x",
        inputs=["x"],
        dtypes=["int32"],
        reference=lambda x: x,
        tolerance=gpuops.Tolerance(),
    )
)
declare("unbuildable", kernel("copy", "too_many_constants.cu"), **ONE_TO_TWO)
