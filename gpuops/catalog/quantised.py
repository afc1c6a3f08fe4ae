"""Quantised tensors, where q stands for (q - zero_point) * scale."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuops.catalog.common import header
from gpuops.core.spec import TensorSpec
from gpuops.errors import InvalidAttributeError
from gpuops.numerics.distributions import Distribution, normal
from gpuops.numerics.dtypes import FLOATS, Array, DType, convert, integer_range
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.gradient import NoGradient
from gpuops.opdef.operator import Examples

_HEADER = header("quantised.cuh")
_QUANTISED = _UINT8, _INT8 = np.dtype(np.uint8), np.dtype(np.int8)
_BY_DEFINITION = Tolerance(reason="its steps in float32 define it")
_EIGHTHS = Distribution("eighths", lambda rng, shape, _: rng.integers(-300, 300, shape) / 8)


class _Quantised(Elementwise):
    def _shape_rule(self, /, *specs: TensorSpec, **attrs: Any) -> TensorSpec:
        output = super()._shape_rule(*specs, **attrs)
        dtype = output.dtype if output.dtype in _QUANTISED else specs[0].dtype
        lowest, highest = integer_range(dtype)
        for name, value in attrs.items():
            if name.endswith("zero_point") and not lowest <= value <= highest:
                raise InvalidAttributeError(
                    f"the attribute {name!r} must fit {dtype}, but is {value}"
                )
        return output


def _is_scale(value: float) -> bool:
    return bool(0 < convert(value, np.dtype(np.float32)) < np.inf)


def _parameters(*prefixes: str) -> dict[str, Attr]:
    scale = Attr(float, above=0, check=_is_scale, rule="must be finite and not 0 in float32")
    zero_point = Attr(int, 0, minimum=-128, maximum=255)
    return {
        prefix + name: attr
        for prefix in prefixes
        for name, attr in (("scale", scale), ("zero_point", zero_point))
    }


def _middle(dtype: DType) -> int:
    return integer_range(dtype)[0] + 128


def _dequantize(q: Array, scale: float, zero_point: int) -> Array:
    return np.asarray((q.astype(np.float32) - np.float32(zero_point)) * np.float32(scale))


def _quantize(x: Array, scale: float, zero_point: int, dtype: DType) -> Array:
    steps = np.nan_to_num(np.rint(x.astype(np.float32) / np.float32(scale)))
    return np.asarray(np.clip(steps + zero_point, *integer_range(dtype))).astype(dtype)


def _binary(
    name: str, symbol: str, combine: Callable[[Array, Array], Array], out_scale: float
) -> Elementwise:
    def reference(x: Array, y: Array, **attrs: Any) -> Array:
        of_x, of_y, of_out = (
            (attrs[f"{name}_scale"], attrs[f"{name}_zero_point"]) for name in ("x", "y", "out")
        )
        return _quantize(combine(_dequantize(x, *of_x), _dequantize(y, *of_y)), *of_out, x.dtype)

    def examples(dtype: DType) -> Examples:
        middle = _middle(dtype)
        points = {"x_zero_point": middle - 9, "y_zero_point": middle + 20, "out_zero_point": middle}
        return [
            {"x_scale": 0.05, "y_scale": 0.02, "out_scale": out_scale, **points},
            {"x_scale": 3.0, "y_scale": 0.001, "out_scale": 2.0},
        ]

    x, y = (f"dequantize({name}, {name}_scale, {name}_zero_point)" for name in "xy")
    return _Quantised(
        f"quantized_{name}",
        f"quantize<Out>({x} {symbol} {y}, out_scale, out_zero_point)",
        preamble=_HEADER,
        doc=f"quantize(dequantize(x) {symbol} dequantize(y)), each with its own parameters.",
        inputs=["x", "y"],
        dtypes=_QUANTISED,
        attrs=_parameters("x_", "y_", "out_"),
        examples=examples,
        reference=reference,
        tolerance=Tolerance(atol=1, reason="by definition, which leaves room to fold the scales"),
    )


OPERATORS = (
    _Quantised(
        "quantize",
        "quantize<Out>(x, scale, zero_point)",
        preamble=_HEADER,
        doc="round(x / scale) + zero_point, clipped to dtype. Ties go to even. NaN counts as 0.",
        inputs=["x"],
        dtypes=FLOATS,
        attrs={**_parameters(""), "dtype": Attr(np.dtype, _UINT8, choices=_QUANTISED)},
        examples=[
            {"scale": 0.25, "zero_point": 127},  # an odd one, which rounding last would get wrong
            {"scale": 0.1, "zero_point": -7, "dtype": _INT8},
        ],
        output="dtype",
        reference=_quantize,
        reference_in="compute",
        tolerance=_BY_DEFINITION,
        domain=[normal(0, 15), _EIGHTHS],
        gradient=NoGradient("the result is an integer"),
    ),
    _Quantised(
        "dequantize",
        "dequantize(x, scale, zero_point)",
        preamble=_HEADER,
        doc="(x - zero_point) * scale in float32, as dtype.",
        inputs=["x"],
        dtypes=_QUANTISED,
        attrs={**_parameters(""), "dtype": Attr(np.dtype, "float32", choices=FLOATS)},
        examples=lambda dtype: [
            {"scale": 0.1, "zero_point": _middle(dtype) - 7, "dtype": out} for out in FLOATS
        ],
        output="dtype",
        reference=lambda x, scale, zero_point, dtype: _dequantize(x, scale, zero_point),
        tolerance=_BY_DEFINITION,
    ),
    _binary("add", "+", operator.add, out_scale=0.06),
    _binary("multiply", "*", operator.mul, out_scale=0.1),
)
