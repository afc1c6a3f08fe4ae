"""Advice on the tolerance that would pass, and on one that would pass anything."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Reference
from gpuops.checker.scenario import Scenario
from gpuops.checker.subject import Subject
from gpuops.checker.symptoms import OF_VALUES
from gpuops.harness.formatting import show_digits
from gpuops.harness.vacuity import passes_zeros
from gpuops.numerics.dtypes import BFLOAT16, Array, DType, float_info, is_float, widen
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Tolerance
from gpuops.numerics.ulp import ulp_distance

_MOST_ULPS = 10_000  # past this, a count of ULPs says less than a share and an amount
_MODEST_ULPS = 256  # of 1, or of a larger result
_MOST_RTOL = 0.1
_ROWS = (16, 1024)


class NeededTolerance(NamedTuple):
    """What would pass every result: so many ULPs, or else a share and an amount."""

    ulps: int = 0
    rtol: float = 0
    atol: float = 0
    worst: str = ""  # the element that needs most

    @classmethod
    def of(
        cls, pairs: Iterable[tuple[Array, Array]], only_if_modest: bool
    ) -> "NeededTolerance | None":
        """Takes finite actual and expected values."""
        needed = cls()
        for actual, expected in pairs:
            if not is_float(actual.dtype):
                if only_if_modest and not np.array_equal(actual, expected):
                    return None
                continue
            with np.errstate(over="ignore"):
                error, size = np.abs(widen(actual) - widen(expected)), np.abs(widen(expected))
            is_large = size >= 1
            ulps, worst = ulp_distance(actual, expected), needed.worst
            if ulps.max(initial=0) > needed.ulps:
                got, wanted = (show_digits(y[ulps.argmax(), ...]) for y in (actual, expected))
                worst = f"{got} for {wanted}"
            needed = cls(
                max(needed.ulps, int(ulps.max(initial=0))),
                max(needed.rtol, (error[is_large] / size[is_large]).max(initial=0)),
                max(needed.atol, error[~is_large].max(initial=0)),
                worst,
            )
            modest = _MODEST_ULPS * float(float_info(actual.dtype).eps)
            if only_if_modest and max(needed.rtol, needed.atol) > min(modest, 0.05):
                return None
        return needed

    def advice(self, options: CheckOptions, reference: Reference) -> str:
        """It names no tolerance that would let a wrong kernel pass."""
        named: dict[str, Any] = {"ulp": self.ulps}
        if self.ulps > _MOST_ULPS:
            shares = {"rtol": self.rtol, "atol": self.atol}
            named = {name: _rounded_up(value) for name, value in shares.items() if value}
        worst = f"The worst error is {self.ulps:,} ULP: {self.worst}."
        numbers: dict[str, Any] = {name: float(value) for name, value in named.items()}
        is_sound = self.rtol < _MOST_RTOL and all(map(math.isfinite, numbers.values()))
        if not is_sound or describe_looseness(Tolerance(**numbers), options, reference):
            return f"{worst} A tolerance that wide would pass wrong kernels too."
        joint = " " if options.from_shell else ", "
        arguments = joint.join(options.spell(*pair, quoted=False) for pair in named.items())
        return f"{worst} If that is accurate enough, {arguments} would pass."


def precision_that_explains(subject: Subject, smallest: Scenario) -> DType | None:
    """The finest whose declaration would pass that case."""
    options = subject.options
    for dtype in (
        (np.dtype("f4"), np.dtype("f2"), BFLOAT16) if options.has_default_tolerance else ()
    ):
        is_coarser = (
            not options.precision or float_info(dtype).eps > float_info(options.precision).eps
        )
        seen = (
            subject.with_options(precision=dtype).observe(smallest).symptoms if is_coarser else None
        )
        if seen is not None and not any(symptom.kind in OF_VALUES for symptom in seen):
            return dtype
    return None


def describe_precision(options: CheckOptions, dtype: DType) -> str:
    declaration = options.spell("precision", dtype.name)
    return f"Rounding to {dtype} on the way would explain it: if so, give {declaration}."


def describe_looseness(tolerance: Tolerance, options: CheckOptions, reference: Reference) -> str:
    """Empty unless an output of zeros would pass."""
    space = options.space
    cases = [(shapes, space.point_like(_ROWS)) for shapes in space.like(_ROWS)[:1]]
    for shapes, point in [*cases, (options.modest_shapes, options.modest_point)]:
        for expected in reference.rounded(reference.exact(reference.samples(shapes, 0, point))):
            if passes_zeros(Expectation(expected, tolerance)):
                return (
                    f"The tolerance, {tolerance.describe(expected.dtype)}, is so loose that an "
                    f"output of zeros would pass for inputs of the shape {shapes[0]}."
                )
    return ""


def _rounded_up(value: float) -> str:
    if not math.isfinite(value):
        return "inf"
    step = 10.0 ** (math.floor(math.log10(max(value, 1e-300))) - 1)
    return f"{(math.floor(value / step) + 1) * step:.2g}"
