"""Whether all or any of the elements are nonzero."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.catalog.common import BOOL_RESULT
from gpuops.catalog.reductions.data import mostly
from gpuops.catalog.reductions.declaring import reduction
from gpuops.engines.reduction import Reducer
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.dtypes import ALL_DTYPES, BOOL, DType, is_float, unsigned_dtype
from gpuops.opdef.templated import Templated


def _any_reducer(is_negated: bool, dtype: DType, length: int) -> Reducer:
    element = unsigned_dtype(dtype)
    real = np.promote_types(element, np.uint32)
    constants = real.type(np.iinfo(element).max >> is_float(dtype)), np.bool_(is_negated)
    return Reducer("Any", Path(__file__).with_suffix(".cuh"), element, real, BOOL, 4, constants)


def _logical(name: str, reference: Callable[..., Any], identity: bool) -> Templated:
    return reduction(
        name,
        partial(_any_reducer, identity),
        doc=f"Any value but 0 and -0 is true, NaN too. Of nothing it is {identity}.",
        dtypes=ALL_DTYPES,
        result=lambda dtype: BOOL,
        reference=partial(reference, axis=-1),
        domain=mostly(identity),
        tolerance=EXACT,
        gradient=BOOL_RESULT,
    )


OPERATORS = (_logical("all", np.all, True), _logical("any", np.any, False))
