"""Reads `a: f16[M, K], b: f16[K, N], alpha: f32 -> c: f32[M, N]`."""

import ast
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from gpuops.core.spec import MAX_RANK, Shape
from gpuops.errors import UsageError, brief, suggestion
from gpuops.numerics.dtypes import BFLOAT16, BOOL, E4M3, E5M2, TENSOR_DTYPES, DType
from gpuops.signatures.formulas import Expression, Known, parse, split, unmarked

MAX_OPERANDS = 32
SHORT_NAMES = {dtype: f"{dtype.kind}{8 * dtype.itemsize}" for dtype in TENSOR_DTYPES}
SHORT_NAMES |= {BFLOAT16: "bf16", BOOL: "bool", E4M3: "f8e4m3", E5M2: "f8e5m2"}
_DTYPES = {name: dtype for dtype, short in SHORT_NAMES.items() for name in (short, dtype.name)}
_EXAMPLE = "such as 'x: f32[R, C], eps: f32 -> y: f32[R, C]'"

# Takes a name and whether it is a tensor's.
DTypeOf = Callable[[str, bool], DType]


class SignatureEntry(NamedTuple):
    name: str
    dtype: DType
    extents: tuple[Expression, ...] | None  # None for a scalar

    @property
    def dimensions(self) -> list[str]:
        return list(dict.fromkeys(name for axis in self.extents or () for name in axis.names))

    def shape(self, extents: Known) -> Shape:
        return tuple(axis(extents) for axis in self.extents or ())

    def __str__(self) -> str:
        axes = "" if self.extents is None else f"[{', '.join(map(str, self.extents)) or '()'}]"
        return f"{self.name}: {SHORT_NAMES[self.dtype]}{axes}"


class Signature(NamedTuple):
    inputs: tuple[SignatureEntry, ...]
    outputs: tuple[SignatureEntry, ...]  # one that is updated in place is the input itself

    @property
    def tensors(self) -> list[SignatureEntry]:
        both = dict.fromkeys(self.inputs + self.outputs)
        return [operand for operand in both if operand.extents is not None]

    def __str__(self) -> str:
        outputs = (output.name if output in self.inputs else str(output) for output in self.outputs)
        return f"{', '.join(map(str, self.inputs))} -> {', '.join(outputs)}"


def parse_signature(text: object, dtype_of: DTypeOf | None = None) -> Signature:
    """With `dtype_of`, dtypes may be left out."""
    split(text, "a signature")
    before, *after = (split(side, "a signature") for side in str(text).split("->"))
    if len(after) != 1 or not (before and after[0]):
        raise UsageError(f"a signature is inputs -> outputs, {_EXAMPLE}, not {brief(text)}")
    if (count := len(before) + len(after[0])) > MAX_OPERANDS:
        raise UsageError(f"a signature has at most {MAX_OPERANDS} operands, not {count}")
    inputs = tuple(_operand(part, f"in{i}", dtype_of) for i, part in enumerate(before))
    unnamed = [f"out{i}" for i in range(len(after[0]))] if len(after[0]) > 1 else ["out"]
    outputs = (_output(*pair, inputs, dtype_of) for pair in zip(after[0], unnamed, strict=True))
    signature = Signature(inputs, tuple(outputs))
    _check_names(signature)
    return signature


def _output(
    text: str, unnamed: str, inputs: tuple[SignatureEntry, ...], known: DTypeOf | None
) -> SignatureEntry:
    by_name = {operand.name: operand for operand in inputs}
    if text.isidentifier() and text not in by_name:
        example = f"{text}[()]" if text in _DTYPES else f"{text}{': f32' * (not known)}[N]"
        raise UsageError(f"the output {text} is no input, so it needs a shape, as in {example}")
    output = by_name.get(text) or _operand(text, unnamed, known)
    if output.extents is None:
        raise UsageError(f"a scalar cannot be an output: give {output.name} a shape, such as [()]")
    if (own := by_name.get(output.name)) and str(own) != str(output):
        raise UsageError(f"{own} is updated in place, so it cannot become {output}")
    return own or output


def _operand(text: str, unnamed: str, dtype_of: DTypeOf | None) -> SignatureEntry:
    name: str | None = None
    match parse(text, "the signature"):
        case ast.AnnAssign(ast.Name(marked), kind, None):
            name = unmarked(marked)
        case ast.Expr(kind):
            pass
        case _:
            kind = ast.Constant(None)
    extents = None
    if isinstance(kind, ast.Subscript):
        axes = kind.slice.elts if isinstance(kind.slice, ast.Tuple) else [kind.slice]
        extents, kind = tuple(Expression(axis, whole=True) for axis in axes), kind.value
        if len(extents) > MAX_RANK:
            raise UsageError(f"{brief(text)} has more than {MAX_RANK} axes")
    if not isinstance(kind, ast.Name):
        raise UsageError(f"cannot read {brief(text)} in the signature, which is {_EXAMPLE}")
    word = unmarked(kind.id)
    if word in _DTYPES:
        return SignatureEntry(name or unnamed, _DTYPES[word], extents)
    if name:
        raise UsageError(f"unsupported dtype {word!r} for {name}; {suggestion(word, _DTYPES)}")
    if not dtype_of:
        raise UsageError(f"{brief(text)} needs a dtype, as in {word}: f32{text[len(word) :]}")
    return SignatureEntry(word, dtype_of(word, extents is not None), extents)


def _check_names(signature: Signature) -> None:
    if not any(operand.extents is not None for operand in signature.inputs + signature.outputs):
        raise UsageError("a signature needs a tensor")
    for side in signature:
        for name, count in Counter(operand.name for operand in side).items():
            if count > 1:
                raise UsageError(f"the signature has {name} twice")
    dimensions = {name for tensor in signature.tensors for name in tensor.dimensions}
    for operand in signature.inputs + signature.outputs:
        is_whole_number = operand.extents is None and operand.dtype.kind in "iu"
        if operand.name in dimensions and not is_whole_number:
            raise UsageError(f"{operand.name} is a dimension, so it can only be an integer scalar")
