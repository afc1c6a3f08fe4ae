"""Launches a kernel from a signature in its own parameters' names, with formulas for the rest."""

import ast
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuops.checker.calling import NamedLauncher
from gpuops.core.kernel import Kernel, inspect_source, source_of
from gpuops.errors import UsageError, brief, suggestion
from gpuops.harness.shapes import Point
from gpuops.jobs.kernels.parameters import KernelParameter, describe_start, parameters_of
from gpuops.numerics.dtypes import DType, as_scalar, convert, is_float, widen
from gpuops.signatures.conditions import parse_conditions
from gpuops.signatures.formulas import Expression, expressions
from gpuops.signatures.syntax import SignatureEntry, parse_signature


class LaunchFlags(NamedTuple):
    signature: str | None = None
    where: tuple[str, ...] = ()
    grid: str | None = None
    block: str | None = None
    shared: str | None = None
    arguments: tuple[str, ...] = ()
    threads: int = 256


class SignatureLauncher(NamedLauncher):
    def __init__(self, kernel: Kernel, flags: LaunchFlags, dtype: DType | None) -> None:
        """`dtype` is for pointers whose type names none."""
        self.kernel, self._dtype = kernel, dtype
        self._parameters = {parameter.name: parameter for parameter in parameters_of(kernel)}
        self.signature = parse_signature(flags.signature, self._dtype_of)
        self._dimensions = parse_conditions(flags.where, self.signature).dimensions
        operands = {x.name: x for side in self.signature for x in side}
        scalars = [name for name, operand in operands.items() if operand.extents is None]
        self._known = [*self._dimensions, *scalars]
        self._parameters = {
            name: _as_in_signature(parameter, operands.get(name) or operands.get(name.upper()))
            for name, parameter in self._parameters.items()
        }
        self._formulas = dict(map(self._read_argument, flags.arguments))
        self._sources = [
            self._source(parameter, operands) for parameter in self._parameters.values()
        ]
        for operand in operands.values():
            self._check_operand(operand)
        required = inspect_source(source_of(kernel)).signature(kernel.name).required_block
        usual_block = ", ".join(map(str, required or [flags.threads])).removesuffix(", 1, 1")
        self._block = self._read("--block", flags.block or usual_block, 3)
        self._grid = self._read("--grid", flags.grid or self._usual_grid(), 3)
        (self._shared,) = self._read("--shared", flags.shared or "0", 1)

    def __call__(self, operands: Mapping[str, Any], point: Point) -> None:
        scalars = {name: x for name, x in operands.items() if isinstance(x, np.generic)}
        known = {name: widen(np.asarray(x)).item() for name, x in scalars.items()} | dict(point)
        arguments = [
            operands[source] if isinstance(source, str) else _value(parameter, source(known))
            for parameter, source in zip(self._parameters.values(), self._sources, strict=True)
        ]
        grid, block = ([int(axis(known)) for axis in axes] for axes in (self._grid, self._block))
        if math.prod(grid) * math.prod(block) or all(x.size for x in operands.values()):
            self.kernel(grid, block, arguments, shared_mem=int(self._shared(known)))

    def __str__(self) -> str:
        grid, block = (", ".join(map(str, axes)) for axes in (self._grid, self._block))
        return f"{self.signature}, grid ({grid}), block ({block})"

    def _dtype_of(self, name: str, is_tensor: bool) -> DType:
        parameter = self._parameters.get(name) or (None if is_tensor else self._like(name))
        if parameter is None and is_tensor:
            raise self._no_such(name)
        if parameter is None:  # a dimension that only the reference needs, or a formula
            return np.dtype(np.int64)
        own = None if parameter.is_from_ptx and is_tensor else parameter.dtype
        if (dtype := own or parameter.lane or self._dtype) is None:
            raise UsageError(f"the type of {name} names no dtype: give one, as in {name}: f32[N]")
        return dtype

    def _like(self, name: str) -> KernelParameter | None:
        return next((p for p in self._parameters.values() if p.name.lower() == name.lower()), None)

    def _no_such(self, name: str) -> UsageError:
        choices = suggestion(name, self._parameters)
        return UsageError(f"{self.kernel.name} has no parameter {name!r}; {choices}")

    def _read_argument(self, text: str) -> tuple[str, Expression]:
        name, equals, formula = (part.strip() for part in text.partition("="))
        if not (equals and formula):
            raise UsageError(f"--arg is NAME=FORMULA, such as lda=K, not {brief(text)}")
        if name not in self._parameters:
            raise self._no_such(name)
        words = {"true": "1", "false": "0", "null": "0", "nullptr": "0"}
        (found,) = self._read(f"--arg {name}", words.get(formula.lower(), formula), 1, whole=False)
        if self._parameters[name].is_pointer and found.text != "0":
            raise UsageError(f"{name} is a pointer: put it in the signature, or give {name}=null")
        return name, found

    def _read(self, flag: str, text: str, most: int, whole: bool = True) -> list[Expression]:
        formulas = [Expression(node, whole) for node in expressions(text, flag)]
        if not 1 <= len(formulas) <= most:
            count = "one formula" if most == 1 else f"1 to {most} formulas"
            raise UsageError(f"{flag} takes {count}, not {brief(text)}")
        for formula in formulas:
            formula.require_names(self._known, flag)
        return formulas

    def _source(
        self, parameter: KernelParameter, operands: Mapping[str, SignatureEntry]
    ) -> str | Expression:
        """An operand's name, or a formula."""
        name, is_number = parameter.name, not parameter.is_pointer
        if is_number and parameter.dtype is None:
            raise UsageError(f"{name} is a struct or a vector: write a launcher for gpuops.check")
        if name in self._formulas:
            return self._formulas[name]
        if name in operands and (operands[name].extents is None) != is_number:
            kind = "a number, so it has no shape" if is_number else f"a pointer: write {name}[N]"
            raise UsageError(f"{name} is {kind}")
        if name in operands and not is_number:
            return name
        alike = [known for known in self._known if known.lower() == name.lower()]
        if is_number and (name in alike or len(alike) == 1):
            return Expression(ast.Name(name if name in alike else alike[0]))
        remedy = f"--arg {name}=" + ("FORMULA" if is_number else "null")
        raise UsageError(
            f"nothing gives {self.kernel.name} its parameter {name}: put it in the signature, "
            f"or give {remedy}. {describe_start(self.kernel)}"
        )

    def _check_operand(self, operand: SignatureEntry) -> None:
        if operand.extents is None:
            return
        if (parameter := self._parameters.get(operand.name)) is None:
            raise self._no_such(operand.name)
        own = parameter.dtype
        if own and own != operand.dtype and is_float(own) and is_float(operand.dtype):
            raise UsageError(f"{operand} does not fit its parameter, a pointer to {own}")

    def _usual_grid(self) -> str:
        """A thread for each element of a flat kernel, and otherwise a block for each row."""
        axes = max((tensor.extents or () for tensor in self.signature.tensors), key=len)
        if len(axes) > 1:
            return " * ".join(f"({axis})" for axis in axes[:-1])
        return f"cdiv({axes[0] if axes else 1}, {' * '.join(f'({x})' for x in self._block)})"


def _as_in_signature(parameter: KernelParameter, operand: SignatureEntry | None) -> KernelParameter:
    """In PTX a pointer may look like an integer, and so may a float16."""
    if not (parameter.is_from_ptx and parameter.dtype and operand):
        return parameter
    if operand.extents is not None and parameter.dtype == np.int64:
        return parameter._replace(dtype=None, is_pointer=True)
    if operand.extents is None and operand.dtype.itemsize == parameter.dtype.itemsize:
        return parameter._replace(dtype=operand.dtype)
    return parameter


def _value(parameter: KernelParameter, number: float) -> Any:
    if parameter.dtype is None or parameter.is_pointer:
        return None
    if is_float(parameter.dtype) or number != int(number):
        return as_scalar(convert(float(number), parameter.dtype))
    return parameter.dtype.type(int(number))  # an OverflowError refuses the size
