"""An operator that is one CUDA expression, applied to each element under broadcasting."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.core.kernel import BoundKernel
from gpuops.core.shape_rules import broadcast_shapes
from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.elementwise import Formula, as_bits, bind_formula
from gpuops.engines.summation import summed_into
from gpuops.errors import DTypeError, InvalidAttributeError
from gpuops.numerics.arguments import require_flags, require_type
from gpuops.numerics.dtypes import DType, as_dtype, as_scalar, convert
from gpuops.opdef.operator import Operator

_CONSTANT_DTYPES = {bool: "bool", int: "int64", float: "float32"}
_RESERVED = ("T", "Out", "dout")


class Elementwise(Operator):
    """The expression sees inputs and attributes by name, with 16-bit floats as `float`.

    `preamble` is CUDA, or the path of a header, that goes before it. `output` is another dtype
    for the result, or the attribute that holds one. With `raw_bits` the expression works on
    unsigned integers of its operands' widths. The other arguments are `Operator`'s.
    """

    def __init__(
        self,
        name: str,
        expression: str,
        *,
        preamble: str | Path = "",
        output: object = None,
        raw_bits: bool = False,
        **rest: Any,
    ) -> None:
        require_type(str | Path, "CUDA text or the Path of a header", preamble=preamble)
        require_flags(raw_bits=raw_bits)
        self._preamble, self._raw_bits = preamble, raw_bits
        defaults: dict[str, Any] = {"shapes": "broadcast", "strided": True, "in_place": True}
        super().__init__(name, None, self._shape_rule, prepare=self._prepare, **defaults | rest)
        self._require(
            {*self.input_names, *self.attrs}.isdisjoint(_RESERVED),
            f"expressions use the names {', '.join(_RESERVED)}, so nothing else can have them",
        )
        self._require(self.is_flat, "each input of an expression is one tensor")
        self.formula = self._formula(name, expression)._replace(batched=True)
        attr = self.attrs.get(output) if isinstance(output, str) else None
        self._require(attr is None or attr.type is np.dtype, f"{output} must be a dtype attribute")
        self._output = output if attr or output is None else as_dtype(output)

    def _formula(self, name: str, expression: object, *more_inputs: str) -> Formula:
        self._require(isinstance(expression, str) and expression.strip(), "it needs an expression")
        typed_by = next(i for i, declared in enumerate(self.inputs) if not declared.dtypes)
        inputs = (*self.input_names, *more_inputs)
        formula = Formula(name, str(expression), inputs, self._preamble, typed_by)
        for constant in self._constants_of(formula):
            self._require(
                self.attrs[constant].type in _CONSTANT_DTYPES,
                f"the expression uses {constant}, but can only use bool, int and float attributes",
            )
        return formula

    def _shape_rule(self, /, *specs: TensorSpec, **attrs: Any) -> TensorSpec:
        dtype = attrs[self._output] if isinstance(self._output, str) else self._output
        shared = self.dtype_for([spec.dtype for spec in specs])
        shape = broadcast_shapes(*(spec.shape for spec in specs))
        formats = {spec.format for spec in specs if spec.shape != ()}
        format = formats.pop() if len(formats) == 1 else "ND"
        return TensorSpec(shape, shared if dtype is None else dtype, format)

    def operands(self, output: Tensor, inputs: Sequence[Tensor], raw_bits: bool) -> list[Operand]:
        """The tensors as the engine walks them, the output first."""
        view = as_bits if raw_bits else Operand.broadcast
        return [view(tensor, output.ndim) for tensor in (output, *inputs)]

    def _prepare(self, /, *tensors: Tensor, **attrs: Any) -> BoundKernel:
        return self._bind(self.formula, tensors[-1], tensors[:-1], attrs, self._raw_bits)

    def _gradient_launcher(self, rule: object) -> Callable[..., object]:
        if callable(rule):
            return rule
        # Inputs that share an expression share its kernels too, since the name is the same.
        return partial(self._launch_gradient, self._formula(f"{self.name}_dout", rule, "dout"))

    def _launch_gradient(self, formula: Formula, /, *tensors: Tensor, **attrs: Any) -> None:
        """Written out whole and then summed, so one expression serves every broadcast pattern."""
        *inputs, target = tensors
        with summed_into(target, inputs[-1].shape) as terms:
            self._bind(formula, terms, inputs, attrs, raw_bits=False)()

    def _bind(
        self,
        formula: Formula,
        output: Tensor,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        raw_bits: bool,
    ) -> BoundKernel:
        target, *sources = self.operands(output, inputs, raw_bits)
        constants = self._constant_values(formula, attrs, inputs[formula.typed_by].dtype)
        return bind_formula(formula, target, sources, constants)

    def _constants_of(self, formula: Formula) -> list[str]:
        mentioned = re.findall(r"\w+", formula.expression) if self.attrs else ()
        return [name for name in self.attrs if name in mentioned]

    def _constant_values(
        self, formula: Formula, attrs: Mapping[str, Any], dtype: DType
    ) -> dict[str, np.generic]:
        values = {}
        for name in self._constants_of(formula):
            type = self.attrs[name].type
            wanted = dtype if type is float and dtype == np.float64 else _CONSTANT_DTYPES[type]
            try:
                values[name] = as_scalar(convert(attrs[name], as_dtype(wanted)))
                fits = np.isfinite(values[name]) or not math.isfinite(attrs[name])
            except DTypeError:
                fits = False
            if not fits:
                raise InvalidAttributeError(
                    f"{self.name}: the attribute {name!r} must fit {wanted}, but is {attrs[name]}"
                )
        return values

    def attrs_for_reference(self, attrs: Mapping[str, Any], dtype: DType) -> Mapping[str, Any]:
        constants = self._constant_values(self.formula, attrs, dtype)
        return {**attrs, **{name: value.item() for name, value in constants.items()}}
