"""The cumulative sum."""

from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpuops.catalog.common import NUMBERS
from gpuops.catalog.reductions.bounds import Bound, bounded, sum_error, sum_exempt
from gpuops.catalog.reductions.data import CANCELLING, SPARSE_SPECIALS
from gpuops.catalog.reductions.declaring import PATHS, summed_dtype
from gpuops.core.shape_rules import normalise_axis
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.views import flipped
from gpuops.engines.scan import bind_scan, plan_scan, scan_depth
from gpuops.numerics.distributions import uniform
from gpuops.numerics.dtypes import Array, DType
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated


def _shape(x: TensorSpec, axis: int) -> TensorSpec:
    normalise_axis(axis, x.shape)
    return TensorSpec(x.shape, summed_dtype(x.dtype))


def _of_prefixes(of_sums: Bound, dtype: DType, x: Array, axis: int) -> Array:
    """Result i is a sum of i + 1 terms, so none passes through more than i additions."""
    rows = np.moveaxis(x, axis, -1)
    depth = np.minimum(np.arange(rows.shape[-1]), scan_depth(rows.shape[-1]))
    return np.moveaxis(of_sums(dtype, rows, depth, partial(np.cumsum, axis=-1)), -1, axis)


def _gradient(x: Tensor, dout: Tensor, dx: Tensor, axis: int) -> None:
    """The same scan, from the far end."""
    axis %= x.ndim
    bind_scan(flipped(dout, [axis]), flipped(dx, [axis]), axis)()


def _setups(shape: Shape) -> list[Setup]:
    return [Setup(shape, axis=axis) for axis in (-1, 0, 1)[: len(shape)]]


def _path_of(x: Tensor, out: Tensor, axis: int) -> str:
    scan = plan_scan(x, out, axis % x.ndim)
    return scan.path + " sliced" * bool(scan.tiles)


OPERATORS = (
    Templated(
        "cumulative_sum",
        doc="Each result is the sum of the elements up to its own. "
        "Integers are summed in 64 bits, and wrap.",
        prepare=lambda x, out, axis: bind_scan(x, out, axis % x.ndim),
        shape_rule=_shape,
        inputs=["x"],
        dtypes=NUMBERS,
        attrs={"axis": Attr(int, -1)},
        reference=lambda x, axis: np.cumsum(x, normalize_axis_index(axis, x.ndim)),
        reference_in="extended",
        domain=[CANCELLING, uniform(1, 5), SPARSE_SPECIALS],
        tolerance=bounded(
            partial(_of_prefixes, sum_error),
            "the depth of the sum, times a roundoff of its terms' sizes",
            partial(_of_prefixes, sum_exempt),
        ),
        gradient=_gradient,
        in_place=True,
        shapes=_setups,
        edges=[
            Setup((2, 1032), axis=-1),  # more than a batch of tiles
            Setup((16_391,), axis=-1),  # segments, and an end that fills no vector
            Setup((40, 48), axis=0),
            Setup((300, 16), axis=0),
            Setup((500, 35), axis=0),
        ],
        later_edges=[Setup((580, 72), axis=0)],  # columns of several tiles, and of two levels
        large=[
            Setup((20_001, 3), axis=0),
            Setup((5000, 8), axis=0),
            Setup((9, 130, 48), axis=1),
            Setup((3, 40_000), axis=-1),
        ],
        paths=PATHS,
        path_of=_path_of,
    ),
)
