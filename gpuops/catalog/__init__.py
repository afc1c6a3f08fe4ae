"""The built-in operators, in the registry that users add theirs to."""

from gpuops.catalog import arithmetic, exponential, selection, similarity
from gpuops.core.registry import Registry

REGISTRY = Registry(
    operator
    for family in (arithmetic, exponential, selection, similarity)
    for operator in family.OPERATORS
)

create = REGISTRY.create
operators = REGISTRY.names
register = REGISTRY.register
