"""The shapes that each tier tries, and what an operator's declaration makes of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpuops.core.spec import Shape, as_shape, frozen
from gpuops.harness.shapes import NAMED_SPACES, Shapes, element_count
from gpuops.opdef.flattening import flatten
from gpuops.opdef.inputs import Setup
from gpuops.opdef.operator import Operator

Attrs = tuple[tuple[str, Any], ...]


class Tier(NamedTuple):
    sweep: tuple[Shape, ...]  # each is tried with contiguous tensors
    layouts: tuple[Shape, ...]  # each is tried with every layout
    values: tuple[Shape, ...]  # each is tried with every kind of data
    is_full: bool
    shares_out: bool = True  # a template's shapes and layouts, among its dtypes


def _around(*edges: int) -> list[Shape]:
    return [(edge + step,) for edge in edges for step in (-1, 0, 1)]


# 16 elements fill whole vectors of any dtype, 32 a warp, 256 a block's threads, and 4096 whole
# blocks of the elementwise engine.
_QUICK = Tier(
    sweep=(
        *[(), (0,), (1,), (3,), *_around(16, 32, 256, 4096)],
        *[(3, 0), (2, 0, 3), (4, 5), (70, 64), (5, 531), (3, 2, 16), (2, 3, 1, 2, 1, 2, 2, 3)],
    ),
    layouts=((5, 35),),
    values=((256, 16),),
    is_full=False,
)
_FULL = Tier(
    sweep=(
        *_QUICK.sweep,
        *[(2,), *_around(4, 8, 64, 128, 512, 1024, 2048, 8192), (65537,), (1_000_003,)],
        *[(0, 0), (1, 1), (257, 1), (1, 257), (300, 7), (33, 1025), (7, 11, 13), (2, 3, 5, 48)],
        (2,) * 8,
    ),
    layouts=(*_QUICK.layouts, (1031,), (3, 4, 32), (3, 1040)),
    values=(*_QUICK.values, (4096, 16), (64, 1031)),
    is_full=True,
)
TIERS = {"quick": _QUICK, "full": _FULL}


class Pattern(NamedTuple):
    """Shapes for an operator's inputs, in the plain form that flattening.py gives."""

    operator: Operator
    shapes: Shapes
    attrs: Attrs  # those that go with the shapes


def patterns_from(operator: Operator, bases: Iterable[Shape]) -> list[Pattern]:
    """What the operator's shape set makes of the bases. A fixed list comes largest first."""
    declared = operator.shapes
    if isinstance(declared, str):
        declared = NAMED_SPACES[declared](len(operator.inputs)).like
    if callable(declared):
        return as_patterns(operator, [setup for base in bases for setup in declared(base)])
    patterns = as_patterns(operator, declared)
    return sorted(patterns, key=lambda pattern: -element_count(pattern.shapes))


def as_patterns(operator: Operator, entries: Iterable[Sequence[Any] | Setup]) -> list[Pattern]:
    found = []
    for entry in entries:
        setup = entry if isinstance(entry, Setup) else Setup(*entry)
        flat, attrs, shapes, _ = flatten(operator, setup.attrs, setup.inputs)
        flat.check_arity(len(shapes))
        pairs = tuple((name, frozen(value)) for name, value in attrs.items())
        found.append(Pattern(flat, tuple(map(as_shape, shapes)), pairs))
    return list(dict.fromkeys(found))
