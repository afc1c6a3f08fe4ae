"""The cross-entropy of rows of logits with their labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gpuops.catalog.common import finite_part, has_rows_of_vectors
from gpuops.catalog.row_cases import SPIKES
from gpuops.core.geometry import ceil_divide, grid_of, power_of_two
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Operand,
    choose_index_bits,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.integers import integer_type
from gpuops.errors import IndexRangeError, ShapeError
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff, roundoffs_of
from gpuops.numerics.distributions import Generator, Joint, integers, normal
from gpuops.numerics.dtypes import FLOATS, INTEGERS, Array, DType, compute_dtype, integer_range
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated

IGNORED = -100  # PyTorch's ignore_index
_MIN_THREADS, _MAX_THREADS, _WARP = 128, 512, 32  # of a block
_PACKS = 4  # for each thread, until its team is a whole block


def _shape(logits: TensorSpec, labels: TensorSpec) -> TensorSpec:
    if logits.shape == ():
        raise ShapeError("logits need a last axis, for the classes")
    rows = logits.shape and logits.shape[:-1]
    what = "the leading axes of logits and the shape of labels"
    return TensorSpec(same_shape(what, rows, labels.shape), logits.dtype)


def _check_labels(labels: Array, classes: int) -> None:
    if (is_bad := np.asarray(((labels < 0) | (labels >= classes)) & (labels != IGNORED))).any():
        first = tuple(map(int, np.unravel_index(is_bad.argmax(), labels.shape)))
        raise IndexRangeError(
            f"cross_entropy: labels{list(first) or ''} is {labels[first]}, which is out of range "
            f"for {classes} classes; only {IGNORED} makes a row ignored"
        )


def _team(classes: int, dtype: DType) -> tuple[int, int]:
    """Its threads, and the packs that each takes."""
    packs = ceil_divide(classes, VECTOR_BYTES // dtype.itemsize)
    team = min(power_of_two(min(packs, _WARP), ceil_divide(packs, _PACKS)), _MAX_THREADS)
    return team, ceil_divide(packs, team)


@cache
def _kernel(dtype: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"cross_entropy_{dtype}_{index_bits}",
        T=dtype,
        Real=compute_dtype(dtype),
        Index=index_dtype(index_bits),
        threads=_MAX_THREADS,
        ignored=IGNORED,
    )


def _prepare(
    logits: Tensor, labels: Tensor, losses: Tensor, gradient: Tensor | None = None
) -> Step:
    """With a `gradient` to fill, `losses` is dout. As in `take`, the host waits for the check of
    the labels, so a bad one leaves the result untouched."""
    wide, classes = (logits, logits if gradient is None else gradient), logits.shape[-1]
    source, target = (Operand.broadcast(tensor, logits.ndim) for tensor in wide)
    by_row = [Operand.broadcast(tensor, labels.ndim) for tensor in (labels, losses)]
    bits = max(choose_index_bits(op.tensor.shape, [op]) for op in (source, target, *by_row))
    strides = [operand.strides[: labels.ndim] for operand in (source, *by_row, target)]
    rows = pack_walk(merge_dimensions(labels.shape, strides), bits)

    kernel, label_type = _kernel(logits.dtype, bits), integer_type(labels.dtype)
    is_bad = Tensor((), np.int32, device=logits.device)
    find_bad_labels = sibling(kernel, f"{kernel.name}_check").bind(
        grid_of(ceil_divide(labels.size, _MIN_THREADS)),
        (1, _MIN_THREADS),
        (is_bad, labels, label_type, index_dtype(bits).type(classes), rows),
    )

    def check_labels() -> None:
        is_bad.set(0)
        find_bad_labels()
        if is_bad.get():
            _check_labels(labels.get(), classes)

    team, _ = _team(classes, logits.dtype)
    teams = max(_MIN_THREADS // team, 1)
    out, douts = (losses, None) if gradient is None else (None, losses)
    along = pack_indices(
        bits, classes, source.strides[-1], target.strides[-1], has_rows_of_vectors(*wide)
    )
    compute = kernel.bind(
        grid_of(ceil_divide(labels.size, teams)),
        (team, teams),
        (out, gradient, logits, labels, douts, label_type, along, rows),
    )
    return in_turn(check_labels, compute, scratch=[is_bad])


def _parts(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each logit's gap below the greatest, and which is the label's."""
    _check_labels(labels, logits.shape[-1])
    gaps = np.max(logits, -1, keepdims=True, initial=-np.inf) - logits
    return gaps, np.arange(logits.shape[-1]) == labels[..., None]


def _cross_entropy(logits: Array, labels: Array) -> Array:
    gaps, is_label = _parts(logits, labels)
    rest = np.sum(np.exp(-gaps), -1, where=gaps != 0) + (np.sum(gaps == 0, -1) - 1)
    return np.where(labels == IGNORED, 0, np.sum(gaps, -1, where=is_label) + np.log1p(rest))


def _bound(dtype: DType, logits: Array, labels: Array) -> Array:
    """To first order in the unit roundoff u.

    A term exp(-g) is off by g u for the rounding of g, in however many steps the peak rose. It
    meets an exponential for each of its thread's packs and one for the team, and the additions of
    a pack, a thread and a team. The loss feels that as a share of the total, in which a label at
    the peak is exact. Then come the label's gap, log1p and their sum, which never cancels.
    """
    real, u, classes = compute_dtype(dtype), roundoff(dtype), logits.shape[-1]
    (gaps, is_label), (team, packs) = _parts(logits, labels), _team(classes, dtype)
    terms, of_exp = np.exp(-gaps), roundoffs_of("exp", real)
    depth = (packs + 1) * (of_exp + 1) + VECTOR_BYTES // dtype.itemsize + team.bit_length()
    errors = np.sum(terms * (finite_part(gaps) + depth), -1, where=~(is_label & (gaps == 0)))
    losses = finite_part(_cross_entropy(logits, labels))
    bound = u * (errors / np.sum(terms, -1)) + u * (roundoffs_of("log1p", real) + 1) * losses
    return np.where(labels == IGNORED, 0, bound + classes * depth * min_subnormal(dtype))


def _fit(logits: Array, labels: Array, shapes: Sequence[Shape]) -> tuple[Array, Array]:
    """Folds the labels into range. The lowest eighth of a signed dtype is ignored, but never in
    the first row, which may be the only one."""
    (lowest, highest), classes = integer_range(labels.dtype), shapes[0][-1]
    is_ignored = np.array(labels < lowest // 4 * 3)
    is_ignored.flat[:1] = False
    folded = np.array(
        labels % classes if classes <= highest else np.maximum(labels, ~labels * (labels < 0))
    )
    if is_ignored.any():
        folded[is_ignored] = IGNORED
    return logits, folded


def _draw_confident(
    rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]
) -> list[Array]:
    """The label's logit leads by up to 30, so the loss is far below a rounding of 1."""
    logits, labels = _draw_rows(rng, shapes, dtypes)
    logits += (np.arange(shapes[0][-1]) == labels[..., None]) * rng.uniform(
        5, 30, (*shapes[0][:-1], 1)
    )
    return [logits, labels]


def _draw_masked(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    logits, labels = _draw_rows(rng, shapes, dtypes)
    chances = np.where(np.arange(shapes[0][-1]) == labels[..., None], 0.1, 0.7)
    return [np.where(rng.random(shapes[0]) < chances, -np.inf, logits), labels]


def _draw_rows(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    stop = min(shapes[0][-1], integer_range(dtypes[1])[1])
    return [rng.normal(0, 1, shapes[0]), rng.integers(0, stop, shapes[1])]


def _setup(shape: Shape) -> Setup:
    return Setup(shape, shape[:-1])


def _setups(shape: Shape) -> list[Setup]:
    if not shape:
        return []
    return [_setup(shape if shape[-1] else shape[::-1] if shape[0] else (0, 5))]


CROSS_ENTROPY = Templated(
    "cross_entropy",
    doc=f"-log(softmax(logits)[label]) along the last axis, or 0 for the label {IGNORED}.",
    prepare=_prepare,
    gradient=lambda *tensors: _prepare(*tensors)(),
    shape_rule=_shape,
    inputs=["logits", Input("labels", dtypes=INTEGERS, domain=integers())],
    dtypes=FLOATS,
    reference=_cross_entropy,
    reference_in="extended",
    domain=[
        *(normal(), normal(-1000, 30), SPIKES),
        *(Joint("confident", _draw_confident), Joint("masked", _draw_masked)),
    ],
    tolerance=Tolerance(
        ulp=1,
        bound=_bound,
        signed_zero=False,
        reason="each exponential's error, from its distance to the peak, and that of their sum",
    ),
    shapes=_setups,
    fit=_fit,
    # A warp and several, with rows left over; a last pack that is partial; GPT-2's vocabulary.
    edges=list(map(_setup, [(5, 256), (3, 2056), (4099,), (2, 50_257)])),
    large=list(map(_setup, [(3, 262_144), (70_000, 2)])),
    paths=["vectors", "elements"],
    path_of=lambda logits, labels, out: "vectors" if has_rows_of_vectors(logits) else "elements",
    inputs_at=lambda index, *shapes: [index, index],
)
