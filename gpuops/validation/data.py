"""Where a case's inputs come from."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from gpuops.core.spec import Shape
from gpuops.harness.data import Data, Streams, all_values, from_tables
from gpuops.numerics.distributions import (
    Distribution,
    Generator,
    Joint,
    log_uniform,
    random_bits,
    specials,
    typical,
    with_neighbours,
)
from gpuops.numerics.dtypes import BOOL, Array, DType, bits, is_float
from gpuops.opdef.operator import Domain, InputShapes, Operator

_MAX_COMBINATIONS = 1 << 21
_SWEEP = 1 << 16


def datasets(operator: Operator, dtypes: Sequence[DType]) -> list[Data]:
    """The declared domains, then every magnitude, random bits and special values."""
    found: list[Data] = []

    def add(name: str, draw: Callable[[Streams, InputShapes], list[Array]]) -> None:
        label = re.sub(r"[^\w.+-]+", "_", name, flags=re.ASCII).strip("_")
        if label in ("special", "every", "kinks", *(data.label for data in found)):
            label += f"_{len(found)}"
        found.append(Data(label, draw, is_ordinary=not found))

    for domain in operator.domains or (typical(),):
        if isinstance(domain, Joint):
            add(domain.name, partial(_draw_jointly, domain, dtypes))
        else:
            add(describe_domain(domain), partial(_draw_each, _by_input(operator, domain), dtypes))
    if operator.domain_only:
        return found

    for edge in [] if operator.dtype_for(dtypes) == BOOL else [log_uniform(), random_bits()]:
        # Random bits would make a mask true nearly everywhere.
        chosen = [
            (declared.domain or typical()) if declared.dtypes else edge
            for declared in operator.inputs
        ]
        add(edge.name, partial(_draw_each, chosen, dtypes))
    tables = [
        specials(dtype) if declared.dtypes else _special_table(operator.kinks, dtype)
        for declared, dtype in zip(operator.inputs, dtypes, strict=True)
    ]
    return [*found, from_tables("special", tables, _MAX_COMBINATIONS)]


def every_value(operator: Operator, dtypes: Sequence[DType]) -> Data | None:
    """For inputs of at most 16 bits: all values of each, in all combinations that fit 16 bits."""
    if operator.domain_only or any(dtype.itemsize > 2 for dtype in dtypes):
        return None
    return from_tables("every", list(map(all_values, dtypes)), _SWEEP)


def around_kinks(operator: Operator, dtypes: Sequence[DType]) -> Data | None:
    """Values on both sides of each kink, and clear of it."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        centres = rng.choice(operator.kinks, shape)
        offsets = rng.uniform(0.01, 0.5, shape) * rng.choice([-1, 1], shape)
        return np.asarray(centres + offsets * np.maximum(np.abs(centres), 1))

    if operator.domain_only or not operator.kinks:
        return None
    near, usual = Distribution("kinks", draw), _by_input(operator, typical())
    chosen = [near if is_float(dtype) else own for own, dtype in zip(usual, dtypes, strict=True)]
    return Data("kinks", partial(_draw_each, chosen, dtypes))


def describe_domain(domain: Domain) -> str:
    if isinstance(domain, Mapping):
        return ", ".join(f"{name} {own}" for name, own in domain.items())
    return domain.name


def treats_inputs_alike(operator: Operator) -> bool:
    """Whether any data for one input is also in the domain of another."""
    return not operator.domain_only or (
        all(isinstance(domain, Distribution) for domain in operator.domains)
        and not any(declared.domain for declared in operator.inputs)
    )


def _by_input(
    operator: Operator, domain: Distribution | Mapping[str, Distribution]
) -> list[Distribution]:
    if isinstance(domain, Mapping):
        return [
            domain.get(declared.name) or declared.domain or typical()
            for declared in operator.inputs
        ]
    return [
        declared.domain or (typical() if declared.dtypes else domain)
        for declared in operator.inputs
    ]


def _draw_each(
    distributions: Sequence[Distribution],
    dtypes: Sequence[DType],
    streams: Streams,
    shapes: InputShapes,
) -> list[Array]:
    return [
        distribution.sample(shapes[i], dtypes[i], streams(i))
        for i, distribution in enumerate(distributions)
    ]


def _draw_jointly(
    joint: Joint, dtypes: Sequence[DType], streams: Streams, shapes: InputShapes
) -> list[Array]:
    return joint.sample(shapes, dtypes, streams())


@lru_cache(maxsize=256)
def _special_table(kinks: tuple[float, ...], dtype: DType) -> Array:
    values = np.concatenate([specials(dtype), with_neighbours(kinks, dtype)])
    return np.unique(bits(values)).view(dtype)
