"""`like=`: a registered operator gives a check its reference, and its signature if it can."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuops.catalog import REGISTRY
from gpuops.checker.options import CheckOptions
from gpuops.core.spec import TensorSpec
from gpuops.errors import GpuopsError, UsageError, brief
from gpuops.numerics.arguments import require_type
from gpuops.numerics.dtypes import DType, as_dtype
from gpuops.opdef.attributes import resolve_attributes
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.op import Op
from gpuops.signatures.syntax import SHORT_NAMES, Signature, parse_signature

_MAX_TEXT = 1000
_ROWS = "RC"
# A letter for each axis of each input, where that does not follow from the kind of operator.
_AXES = {
    **dict.fromkeys(["softmax", "log_softmax", "cumulative_sum"], (_ROWS,)),
    "layer_norm": (_ROWS, "C", "C"),
    "rms_norm": (_ROWS, "C"),
    "matmul": ("MK", "KN"),
}
# An output's axes are told by these extents, which the shape rule is given.
_EXTENTS = dict(zip("RCMKN", (101, 103, 107, 109, 113), strict=True))


class LikeOperand(NamedTuple):
    name: str
    dtype: DType
    axes: Sequence[str]

    def __str__(self) -> str:
        return f"{self.name}: {SHORT_NAMES[self.dtype]}[{', '.join(self.axes) or '()'}]"


class Likeness:
    """Takes an operator's name, text such as `layer_norm(eps=1e-6)`, or what `create` returns."""

    def __init__(self, like: object) -> None:
        self._given: Mapping[str, object]
        try:
            name, self._given = (
                (like.name, dict(like.attrs)) if isinstance(like, Op) else _read(like)
            )
            self.operator = REGISTRY.find(name)
            self._attrs = resolve_attributes(name, self.operator.attrs, self._given)
        except GpuopsError as error:
            raise UsageError(f"like: {error}") from None
        if any(declared.kind == "constant" for declared in self.operator.inputs):
            raise UsageError(f"like: {name} takes a constant input, so write a reference for it")

    def __str__(self) -> str:
        attrs = ", ".join(
            f"{name}={value}" for name, value in self._attrs.items() if name in self._given
        )
        return self.operator.name + f"({attrs})" * bool(attrs)

    @property
    def _reduces_all(self) -> bool:
        return "keepdims" in self._attrs and self._attrs.get("axis", ()) is None

    def _input_axes(self, by_rows: bool = False) -> list[str]:
        """`by_rows` is for a kernel that has two extents, where one might do."""
        operator, count = self.operator, len(self.operator.inputs)
        if operator.name in _AXES:
            flips = [self._attrs.get(f"transpose_{name}") for name in operator.input_names]
            pairs = zip(_AXES[operator.name], flips, strict=True)
            return [axes[::-1] if flip else axes for axes, flip in pairs]
        if isinstance(operator, Elementwise) or self._reduces_all:
            return [_ROWS if by_rows else "N"] * count
        if "keepdims" in self._attrs:
            return [_ROWS] * count
        raise self._needs_a_signature()

    def operands(
        self, given: Sequence[object], by_rows: bool = False
    ) -> tuple[list[LikeOperand], list[LikeOperand]]:
        """The inputs and the outputs. One dtype stands for all inputs that can have it."""
        declared, axes = self.operator.inputs, self._input_axes(by_rows)
        dtypes = list(map(as_dtype, given))
        if len(dtypes) == 1:
            dtypes = [x.dtypes[0] if x.dtypes else dtypes[0] for x in declared]
        self._require_inputs(len(dtypes))
        inputs = list(map(LikeOperand, self.operator.input_names, dtypes, axes))

        # A kernel may take dtypes that the operator does not, or a mixture of them.
        own = dtypes[next(i for i, x in enumerate(declared) if not x.dtypes)]
        shared = own if own in self.operator.dtypes else self.operator.dtypes[0]
        specs = [
            TensorSpec([_EXTENTS[axis] for axis in letters], x.dtypes[0] if x.dtypes else shared)
            for x, letters in zip(declared, axes, strict=True)
        ]
        attrs = {**self._attrs, "axis": -1} if by_rows and self._reduces_all else self._attrs
        try:
            results = self.operator.infer(specs, attrs)
        except GpuopsError:
            raise self._needs_a_signature() from None
        letters, outputs = {1: "1"} | {n: letter for letter, n in _EXTENTS.items()}, []
        for position, spec in enumerate(results):
            name = f"out{position}" if len(results) > 1 else "out"
            dtype = own if spec.dtype == shared else spec.dtype
            outputs.append(LikeOperand(name, dtype, [letters[n] for n in spec.shape or ()]))
        return inputs, outputs

    def signature(self, dtypes: Sequence[object], output: object = None) -> str:
        inputs, outputs = self.operands(dtypes)
        if output is not None:
            outputs = [operand._replace(dtype=as_dtype(output)) for operand in outputs]
        return f"{', '.join(map(str, inputs))} -> {', '.join(map(str, outputs))}"

    def conditions(self, signature: Signature) -> list[str]:
        """Without this one, a norm would be asked for the root of a negative number."""
        has_eps = any(x.name == "eps" and x.extents is None for x in signature.inputs)
        return ["0 <= eps <= 1"] * (has_eps and "eps" in self._attrs)

    def form(
        self,
        signature: object,
        where: object,
        dtypes: Any,
        shapes: object = "flat",
        output: object = None,
    ) -> dict[str, Any]:
        """Those arguments of `check`, with the operator's signature if they give no shapes."""
        form = {"dtypes": dtypes, "shapes": shapes, "output": output}
        if signature is None and isinstance(shapes, str) and shapes == "flat":
            require_type(list | tuple, "a list, with one for each input", dtypes=dtypes)
            signature, form = self.signature(dtypes, output), {}
        if signature is not None:
            given = where if isinstance(where, list | tuple) else [where] * (where is not None)
            where = [*given, *self.conditions(parse_signature(signature))]
        return form | {"signature": signature, "where": where}

    def reference(self, options: CheckOptions) -> Callable[..., Any]:
        """A scalar that is named after an attribute sets it, and a dimension is passed over."""
        names, space = options.names, options.sized
        scalars = [names[position] for position in options.scalars]
        varied = [name for name in scalars if name in self._attrs]
        dimensions = [name for name in scalars if space and name in space.names]
        inputs = [name for name in names if name not in (*varied, *dimensions)]
        if sorted(inputs) == sorted(self.operator.input_names) and space:
            inputs = list(self.operator.input_names)
        self._require_inputs(len(inputs))
        attrs, declared = dict(self._attrs), self.operator.inputs
        if self._reduces_all and space and any(x.extents for x in space.signature.outputs):
            attrs["axis"] = None if attrs["keepdims"] else -1

        def reference(*arguments: Any) -> Any:
            given = dict(zip(names, arguments, strict=True))
            arrays: list[Any] = [np.asanyarray(given[name]) for name in inputs]
            if declared[0].kind == "list":
                arrays = [arrays]
            arrays += [None] * (len(declared) - len(arrays))
            values = {x: self.operator.attrs[x].accept(given[x], x) for x in varied}
            return self.operator.reference(*arrays, **attrs | values)

        return reference

    def _require_inputs(self, count: int) -> None:
        declared = self.operator.inputs
        least = sum(x.kind != "optional" for x in declared)
        if count < least or (count > len(declared) and declared[0].kind != "list"):
            raise UsageError(
                f"{self.operator.name} takes the inputs ({', '.join(self.operator.input_names)}), "
                f"but this kernel has {count}"
            )

    def _needs_a_signature(self) -> UsageError:
        return UsageError(
            f"like gives the reference of {self}, but cannot tell its shapes: give a signature, "
            f"with the inputs {', '.join(self.operator.input_names)}"
        )


def _read(text: object) -> tuple[str, Mapping[str, object]]:
    """It is parsed, and never run."""
    try:
        if isinstance(text, str) and len(text) <= _MAX_TEXT:
            match ast.parse(text.strip(), mode="eval").body:
                case ast.Name(name):
                    return name, {}
                case ast.Call(ast.Name(name), [], keywords):
                    return name, {str(k.arg): ast.literal_eval(k.value) for k in keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise UsageError(f"name an operator, as in softmax or 'elu(alpha=0.5)', not {brief(text)}")
