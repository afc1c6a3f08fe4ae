"""The built-in operators, in the registry that users add theirs to."""

from gpuops.catalog import (
    activation,
    arithmetic,
    backward,
    bitwise,
    comparison,
    contraction,
    conversion,
    division,
    error_function,
    exponential,
    fixed_point,
    fused,
    movement,
    normalisation,
    quantised,
    reductions,
    rounding,
    selection,
    similarity,
    transformer,
    trigonometric,
)
from gpuops.catalog.reserved import RESERVED_NAMES
from gpuops.opdef.registry import Registry

FAMILIES = (
    *(arithmetic, division, rounding, exponential, trigonometric, error_function),
    *(comparison, bitwise, fixed_point, activation, backward, fused),
    *(selection, conversion, quantised, similarity),
    reductions,
    normalisation,
    contraction,
    movement,
    transformer,
)
BUILT_IN = tuple(operator for family in FAMILIES for operator in family.OPERATORS)
REGISTRY = Registry(BUILT_IN, RESERVED_NAMES)

create = REGISTRY.create
operators = REGISTRY.names
register = REGISTRY.register
