"""Derives every case of an operator from its declaration."""

import itertools
import keyword
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuops.core.op import Op
from gpuops.core.operator import Input, Operator
from gpuops.core.spec import Shape, TensorSpec
from gpuops.errors import UsageError
from gpuops.numerics.distributions import Distribution, log_uniform, random_bits, specials, typical
from gpuops.numerics.dtypes import BOOL, DType
from gpuops.validation.layouts import LAYOUTS
from gpuops.validation.shapes import Shapes, Tier, element_count, input_shapes

Attrs = tuple[tuple[str, Any], ...]

_MAX_COMBINATIONS = 1 << 21
_SPECIAL_ROW = 3  # short, since one NaN hides all else in a row that gets reduced


@dataclass(frozen=True)
class Data:
    """Where a case's inputs come from: one distribution each, or else all special values."""

    label: str
    distributions: tuple[Distribution, ...] = ()


@dataclass(frozen=True)
class Case:
    operator: Operator
    dtypes: tuple[DType, ...]
    shapes: Shapes
    data: Data
    attrs: Attrs
    layout: str = "contiguous"
    laid_out: str | None = None  # the one input, or "out", with that layout; None for all
    in_place: str | None = None  # the input that is the output too
    index_bits: int | None = None

    @property
    def dtype(self) -> DType:
        return self.operator.dtype_for(self.dtypes)

    def layout_of(self, name: str) -> str:
        return self.layout if self.laid_out in (None, name) else "contiguous"

    @cached_property
    def id(self) -> str:
        """Names the case on the command line, with no need of quotes, and seeds its data."""
        pairs = zip(self.operator.inputs, self.dtypes, strict=True)
        dtypes = [self.dtype, *(dtype for declared, dtype in pairs if declared.dtypes)]
        layout = f"{self.laid_out}={self.layout}" if self.laid_out else self.layout
        parts = [
            self.operator.name,
            "+".join(each.name for each in dtypes),
            ",".join("x".join(map(str, shape)) or "scalar" for shape in self.shapes),
            f"out={self.in_place}" if self.in_place else layout,
            self.data.label,
            *(f"{name}={_label(value)}" for name, value in self.attrs),
            *([f"index{self.index_bits}"] if self.index_bits else []),
        ]
        return "/".join(parts)


def cases_for(operator: Operator, tier: Tier) -> list[Case]:
    """Varies one thing at a time: shape, layout, data and attributes, then the index width."""
    sweep = input_shapes(operator, tier.sweep)
    if not sweep:
        raise UsageError(f"{operator.name} declares no shapes, so it cannot be validated")
    largest, variations = max(sweep, key=element_count), _attribute_sets(operator)

    def like(bases: tuple[Shape, ...], every: bool = False) -> list[Shapes]:
        found = [input_shapes(operator, [base]) or [largest] for base in bases]
        return [shapes for each in found for shapes in (each if every else each[:1])]

    laid_out_shapes, value_shapes = like(tier.layouts, tier.is_full), like(tier.values)
    cases: list[Case] = []
    for dtypes in _dtype_sets(operator):
        datasets = _datasets(operator, operator.dtype_for(dtypes))
        plain = Case(operator, dtypes, largest, datasets[0], variations[0])
        cases += [replace(plain, shapes=shapes) for shapes in sweep]
        for shapes in laid_out_shapes:
            cases += _layout_cases(replace(plain, shapes=shapes))
        for data, attrs in itertools.product(datasets, variations):
            fitting = value_shapes if data.distributions else like((_special_shape(dtypes),))
            cases += [replace(plain, shapes=each, data=data, attrs=attrs) for each in fitting]
        if tier.is_full and operator.strided:
            for shapes, layout in itertools.product(
                laid_out_shapes, ("contiguous", "padded", "sliced")
            ):
                cases.append(replace(plain, shapes=shapes, layout=layout, index_bits=64))
    return list({case.id: case for case in cases}.values())


def _layout_cases(plain: Case) -> Iterator[Case]:
    names = [each.name for each in plain.operator.inputs]
    for layout in list(LAYOUTS)[1:]:
        for chosen in names if layout == "broadcast" else [None, *names, "out"]:
            yield replace(plain, layout=layout, laid_out=chosen)
    specs = list(map(TensorSpec, plain.shapes, plain.dtypes))
    output = Op(plain.operator, dict(plain.attrs)).infer(*specs)[0]
    for name, spec in zip(names, specs, strict=True):
        if spec == output:
            yield replace(plain, in_place=name)


def _dtype_sets(operator: Operator) -> Iterator[tuple[DType, ...]]:
    for shared in operator.dtypes:
        yield from itertools.product(*(each.dtypes or (shared,) for each in operator.inputs))


def _attribute_sets(operator: Operator) -> list[Attrs]:
    """The defaults, then each other example of one attribute. Only what is no default is listed."""
    base = {}
    for name, attr in operator.attrs.items():
        if attr.required and not attr.samples:
            raise UsageError(
                f"{operator.name}: the suite needs examples= for the required attribute {name!r}"
            )
        if attr.required:
            base[name] = attr.samples[0]
    others = [{name: value} for name, attr in operator.attrs.items() for value in attr.samples[1:]]
    return [tuple((base | change).items()) for change in [{}, *others]]


def _datasets(operator: Operator, dtype: DType) -> list[Data]:
    domains = operator.domains or (typical(),)
    edges = [] if operator.domain_only or dtype == BOOL else [log_uniform(), random_bits()]
    datasets: list[Data] = []
    for position, shared in enumerate([*domains, *edges]):
        is_edge = position >= len(domains)
        label = re.sub(r"[^\w.+-]+", "_", shared.name, flags=re.ASCII).strip("_")
        if label in ("special", *(each.label for each in datasets)):
            label += f"_{position}"
        chosen = (_distribution(each, shared, is_edge) for each in operator.inputs)
        datasets.append(Data(label, tuple(chosen)))
    return datasets if operator.domain_only else [*datasets, Data("special")]


def _distribution(declared: Input, shared: Distribution, is_edge: bool) -> Distribution:
    if declared.dtypes:  # random bits would make a mask true nearly everywhere
        return declared.domain or typical()
    return shared if is_edge else declared.domain or shared


def _special_shape(dtypes: tuple[DType, ...]) -> Shape:
    combinations = min(math.prod(specials(each).size for each in dtypes), _MAX_COMBINATIONS)
    return -(-combinations // _SPECIAL_ROW), _SPECIAL_ROW


def _label(value: object) -> str:
    """A value as it is where that is short and plain, and otherwise its checksum."""
    text = repr(value)
    if isinstance(value, tuple) and all(isinstance(each, int | float) for each in value):
        text = "".join(f"{each}," for each in value)
    elif isinstance(value, str) and value.isidentifier() and not keyword.iskeyword(value):
        text = value  # "None" keeps its quotes
    elif isinstance(value, np.dtype):
        text = str(value)
    is_plain = re.fullmatch(r"[\w.,+-]{1,24}", text, re.ASCII)
    return text if is_plain else f"{zlib.crc32(ascii(value).encode()):08x}"
