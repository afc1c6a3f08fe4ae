"""attention as an operator."""

from functools import partial

from gpuops.catalog.transformer.attention import cases, kernels, reference
from gpuops.core.shape_rules import broadcast_shapes
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import FLOATS
from gpuops.opdef.attributes import Attr
from gpuops.opdef.templated import Templated

_MAX_SCALE = 1e30


def _axes(name: str, spec: TensorSpec) -> Shape:
    shape = (UNKNOWN,) * 4 if spec.shape is None else spec.shape
    if len(shape) != 4:
        raise ShapeError(f"{name} must be (batch, heads, length, size), but has the shape {shape}")
    if max(shape) > kernels.MAX_EXTENT:
        raise ShapeError(
            f"{name} has the shape {shape}; an extent's limit is {kernels.MAX_EXTENT:,}"
        )
    return shape


def _shape(q: TensorSpec, k: TensorSpec, v: TensorSpec, **_: object) -> TensorSpec:
    shapes = {"q": _axes("q", q), "k": _axes("k", k), "v": _axes("v", v)}
    heads, queries = shapes["q"][1:3]
    for first, second, axis, what in (("q", "k", 3, "size"), ("k", "v", 2, "length")):
        a, b = shapes[first][axis], shapes[second][axis]
        if a != b and UNKNOWN not in (a, b):
            raise ShapeError(f"{first} and {second} must have one {what}, but have {a} and {b}")
    for name in "kv":
        own = shapes[name][1]
        if UNKNOWN not in (heads, own) and (heads % own if own else heads):
            raise ShapeError(f"q's {heads} heads must be a multiple of {name}'s {own}")
    try:
        batch = broadcast_shapes(*(shape[:1] for shape in shapes.values())) or ()
    except ShapeError:
        found = ", ".join(str(shape[0]) for shape in shapes.values())
        raise ShapeError(f"the batches of q, k and v must be equal or 1, but are {found}") from None
    return TensorSpec((*batch, heads, queries, shapes["v"][3]), q.dtype)


ATTENTION = Templated(
    "attention",
    doc="softmax(scale q k^T) v on (batch, heads, length, size). k and v may have fewer heads.",
    prepare=kernels.bind_forward,
    gradient={name: partial(kernels.launch_gradient, i) for i, name in enumerate("qkv")},
    shape_rule=_shape,
    inputs=["q", "k", "v"],
    dtypes=FLOATS,
    attrs={
        "causal": Attr(bool, False, doc="query i sees the keys 0 to i"),
        "scale": Attr(
            float | None, None, minimum=-_MAX_SCALE, maximum=_MAX_SCALE, doc="1 / √size if None"
        ),
    },
    examples=[{}, {"causal": True, "scale": -0.3}],
    reference=reference.attention,
    reference_in="extended",
    tolerance=reference.TOLERANCE,
    domain=cases.DOMAINS,
    domain_only=True,  # random bits would leave nothing but NaN
    shapes=cases.setups,
    edges=cases.EDGES,
    large=cases.LARGE,
    paths=["vectors", "elements"],
    path_of=lambda *tensors, **_: (
        "vectors" if all(map(kernels.has_vectors, tensors)) else "elements"
    ),
    inputs_at=lambda index, *shapes: [()] * len(shapes),
)
