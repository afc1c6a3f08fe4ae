"""An operator that is one CUDA expression, applied to each element under broadcasting."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuops.core.engine import Formula, bind_formula
from gpuops.core.kernel import BoundKernel
from gpuops.core.operator import Operator
from gpuops.core.shape_rules import broadcast_shapes
from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.errors import DTypeError, InvalidAttributeError
from gpuops.numerics.dtypes import DType, as_dtype, as_scalar, convert

_CONSTANT_DTYPES = {bool: "bool", int: "int64", float: "float32"}


class Elementwise(Operator):
    """The expression sees inputs and attributes by name, with 16-bit floats as `float`.

    `preamble` is CUDA that goes before it, and `output` a dtype other than the inputs' for the
    result. The other arguments are `Operator`'s.
    """

    def __init__(
        self, name: str, expression: str, *, preamble: str = "", output: object = None, **rest: Any
    ) -> None:
        defaults: dict[str, Any] = {"shapes": "broadcast", "strided": True, "in_place": True}
        super().__init__(name, None, self._shape_rule, prepare=self._prepare, **defaults | rest)
        self._require(isinstance(expression, str) and expression.strip(), "it needs an expression")
        self.formula = Formula(
            name, expression, tuple(each.name for each in self.inputs), preamble, batched=True
        )
        self._output = None if output is None else as_dtype(output)
        mentioned = set(re.findall(r"\w+", expression))
        self._constants = [each for each in self.attrs if each in mentioned]
        for each in self._constants:
            self._require(
                self.attrs[each].type in _CONSTANT_DTYPES,
                f"the expression uses {each}, but can only use bool, int and float attributes",
            )

    def _shape_rule(self, /, *specs: TensorSpec, **attrs: Any) -> TensorSpec:
        shared = self.dtype_for([each.dtype for each in specs])
        shape = broadcast_shapes(*(each.shape for each in specs))
        return TensorSpec(shape, shared if self._output is None else self._output)

    def _prepare(self, /, *tensors: Tensor, **attrs: Any) -> BoundKernel:
        *inputs, output = (Operand.broadcast(each, tensors[-1].ndim) for each in tensors)
        constants = self._constant_values(attrs, self.dtype_for([each.dtype for each in inputs]))
        return bind_formula(self.formula, output, inputs, constants)

    def _constant_values(self, attrs: Mapping[str, Any], dtype: DType) -> dict[str, np.generic]:
        values = {}
        for name in self._constants:
            type = self.attrs[name].type
            wanted = dtype if type is float and dtype == np.float64 else _CONSTANT_DTYPES[type]
            try:
                values[name] = as_scalar(convert(attrs[name], as_dtype(wanted)))
            except DTypeError:
                raise InvalidAttributeError(
                    f"{self.name}: the attribute {name!r} must fit {wanted}, but is {attrs[name]}"
                ) from None
        return values

    def attrs_for_reference(self, attrs: Mapping[str, Any], dtype: DType) -> Mapping[str, Any]:
        rounded = {name: each.item() for name, each in self._constant_values(attrs, dtype).items()}
        return {**attrs, **rounded}
