"""For an elementwise reference: chosen values, in every combination that fits."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpuops.checker.domains import AllowedValues
from gpuops.harness.data import Data, all_values, from_tables
from gpuops.numerics.distributions import specials, with_neighbours
from gpuops.numerics.dtypes import Array, DType, convert, is_float, is_float8, saturate, widen
from gpuops.numerics.ulp import ulp_size

_MAX_COMBINATIONS = 1 << 16
HALVES = "small whole numbers and halves"


def tables(domains: Sequence[AllowedValues], outputs: Sequence[DType]) -> Iterator[Data]:
    if any(domain.is_own for domain in domains):
        return

    def table(label: str, found: Sequence[Array]) -> Data:
        kept = [x[domain.allows(x)] for domain, x in zip(domains, found, strict=True)]
        columns = [some if some.size else x for some, x in zip(kept, found, strict=True)]
        return from_tables(label, columns, _MAX_COMBINATIONS)

    dtypes = [domain.dtype for domain in domains]
    yield table(HALVES, list(map(_halves, dtypes)))
    if len(dtypes) == 1 and is_float(dtypes[0]):  # where thresholds tend to be
        yield table("whole numbers and halves", [saturate(np.arange(-1024, 1025) / 2, dtypes[0])])
        for output in filter(is_float8, outputs):
            yield table(f"the ties of {output}", [with_neighbours(_ties(output), dtypes[0])])
    yield table("special values", list(map(_edges, domains)))
    if all(dtype.itemsize <= 2 for dtype in dtypes):
        yield table("every value", list(map(all_values, dtypes)))


def _halves(dtype: DType) -> Array:
    if is_float(dtype):
        return convert(np.arange(-20, 21) / 2, dtype)
    return np.unique(with_neighbours([*range(-9, 10, 2), 16, 32, 64], dtype))


def _ties(dtype: DType) -> list[float]:
    """Halfway between its neighbouring values, and where it overflows."""
    codes = all_values(dtype)[:128]
    codes = codes[np.isfinite(widen(codes))]
    sizes = widen(codes) + ulp_size(codes) / 2
    return [*sizes, *-sizes]


def _edges(domain: AllowedValues) -> Array:
    dtype, ends = domain.dtype, [end for end in domain.range or () if math.isfinite(end)]
    # Where float32 and the integers run out of digits, and exp out of range.
    ends += [2.0**23, 2.0**24, 2.0**31, 2.0**32, 88.7, -88.7] if dtype.itemsize > 2 else []
    return np.concatenate([specials(dtype), with_neighbours(ends, dtype)])
