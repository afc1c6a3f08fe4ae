"""The benchmark's cases: those that have targets, and a plain one for anything else."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from gpuops.bench.problems import KernelProblem, OperatorProblem, Problem
from gpuops.bench.results import BenchKind
from gpuops.catalog import BUILT_IN
from gpuops.checker.subject import Subject
from gpuops.core.spec import Shape
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import BFLOAT16, DType, as_dtype
from gpuops.opdef.inputs import Setup
from gpuops.opdef.operator import Operator
from gpuops.validation.case import Case
from gpuops.validation.case_space import attribute_sets, dtype_sets
from gpuops.validation.data import datasets
from gpuops.validation.tiers import TIERS, as_patterns, patterns_from

Family = Literal[
    "light", "broadcast", "transposed", "rows", "fused", "matmul", "mma", "attention", ""
]
COMPUTE_BOUND = ("matmul", "mma", "attention")

TIMED_BYTES = 1 << 28  # of an operand: five times an H100's L2
COUNTED_ELEMENTS = 1 << 17
_MAX_ELEMENTS = {"counts": 1 << 24, "times": 1 << 31}
_EACH_WIDTH = ("int8", "float16", "float32", "float64")
_FLOATS = ("float16", "float32")
_ROW_LENGTHS = (128, 1024, 8192, 32768)


@dataclass(frozen=True)
class Workload:
    name: str
    family: Family  # which says what targets it has
    at: Callable[[Shape], Problem]  # given the shape of a full operand
    counted: Shape
    timed: Shape
    is_sampled: bool = True  # a timed case repeats a few rows of its inputs
    sample: Shape | None = None  # if it repeats along other axes too, and so does its output

    def problem(self, kind: BenchKind) -> Problem:
        def limit(shapes: Iterable[Shape]) -> None:
            if (size := max(map(math.prod, shapes))) > _MAX_ELEMENTS[kind]:
                raise UsageError(
                    f"{self.name} has an operand of {size:,} elements, and the limit for {kind} "
                    f"is {_MAX_ELEMENTS[kind]:,}; give a smaller --shape"
                )

        problem = self.at(self.timed if kind == "times" else self.counted)
        limit(problem.shapes)  # first, as a reference may be called for the outputs' shapes
        limit(spec.shape or () for spec in problem.output_specs)
        return problem


class _CallForm(NamedTuple):
    """One way to call an operator."""

    label: str
    family: Family = ""
    setup: Callable[[Shape], Setup] | None = None  # if not the plainest of the operator's shapes
    dtypes: Sequence[str] = ()  # unless others are asked for
    row: tuple[int, ...] = (1024,)  # a full operand's shape, less its first extent
    layout: str = "contiguous"  # of the last input
    shapes: tuple[Shape, Shape] | None = None  # counted and timed, if not by the rule
    sample: Shape | None = None


def _along_rows(family: Family, setup: Callable[[Shape], Setup]) -> list[_CallForm]:
    return [_CallForm(str(length), family, setup, _FLOATS, (length,)) for length in _ROW_LENGTHS]


def _last_axis(shape: Shape) -> Setup:
    return Setup(shape, axis=-1)


def _attention(shape: Shape) -> Setup:
    """Takes q's shape. A fifth extent counts the keys, if they are not as many as the queries."""
    keys = (*shape[:2], *(shape[4:] or shape[2:3]), *shape[3:4])
    return Setup(shape[:4], keys, keys)


_CONTIGUOUS = _CallForm("contiguous", "light", dtypes=_EACH_WIDTH)
_ODD = _CallForm("", dtypes=["float32"], row=(1023,))
_FORMS: dict[str, list[_CallForm]] = {
    "add": [
        _CONTIGUOUS,
        _CallForm("row", "broadcast", lambda shape: Setup(shape, shape[1:]), _EACH_WIDTH),
        _CallForm("column", "broadcast", lambda shape: Setup(shape, (shape[0], 1)), _EACH_WIDTH),
        _CallForm("scalar", "broadcast", lambda shape: Setup(shape, ()), _EACH_WIDTH),
        _CallForm("transposed", "transposed", dtypes=_EACH_WIDTH, layout="transposed"),
        # No vector can serve these, so they have no targets.
        _CallForm("offset", dtypes=["float32"], layout="offset"),
        _ODD._replace(label="odd-row", setup=lambda shape: Setup(shape, shape[1:])),
        _ODD._replace(label="odd-transposed", layout="transposed"),
    ],
    "negative": [_CONTIGUOUS],
    "less": [_CONTIGUOUS],
    "select": [
        _CONTIGUOUS,
        _CallForm("column", "broadcast", lambda shape: Setup(shape[:1], shape, shape), _EACH_WIDTH),
    ],
    "sum": [
        *_along_rows("rows", _last_axis),
        _CallForm("long", "rows", _last_axis, ["float32"], row=()),
    ],
    "max": _along_rows("rows", _last_axis),
    "softmax": _along_rows("fused", _last_axis),
    "layer_norm": _along_rows("fused", lambda shape: Setup(shape, shape[-1:], shape[-1:])),
    "cos_sim": _along_rows("fused", lambda shape: Setup(shape, shape)),
    "matmul": [
        _CallForm(
            "square",
            "matmul",
            lambda shape: Setup(shape, (shape[-1], max(shape))),
            ["float32", "bfloat16"],
            shapes=((1024, 32), (4096, 4096)),  # a smaller output would get smaller tiles
        )
    ],
    "attention": [
        _CallForm(
            "forward",
            "attention",
            _attention,
            ["bfloat16"],
            shapes=((1, 1, 128, 128, 256), (4, 16, 4096, 128)),
            sample=(1, 3, 56, 128, 4096),
        )
    ],
}
WITH_TARGETS = tuple(_FORMS)


def operator_workloads(
    operator: Operator, dtypes: Sequence[DType] = (), shape: Shape | None = None
) -> Iterator[Workload]:
    # A user's operator may have taken the name of a built-in one.
    forms = (operator in BUILT_IN and _FORMS.get(operator.name)) or [_CallForm("contiguous")]
    if shape is not None:
        forms = [
            forms[0]._replace(label=_label(shape), family="", shapes=(shape, shape), sample=None)
        ]
    for form in forms:
        usual = list(map(as_dtype, form.dtypes)) or operator.dtypes
        for dtype in (dtype for dtype in dtypes or usual if dtype in operator.dtypes):
            is_targeted = form.family not in COMPUTE_BOUND or dtype in usual
            family: Family = "mma" if (form.family, dtype) == ("matmul", BFLOAT16) else form.family
            yield Workload(
                f"{operator.name}/{dtype}/{form.label}",
                family if is_targeted else "",
                partial(_problem, operator, dtype, form),
                *(form.shapes or _sizes(form.row, dtype)),
                sample=form.sample,
            )


def kernel_workload(name: str, subject: Subject, shape: Shape | None) -> Workload:
    options = subject.options
    row = (1024,) * (len(options.modest_shapes[0]) - 1)
    if shape is not None and len(shape) != 1 + len(row):
        example = _label((4096, *row))
        raise UsageError(f"{name} takes a shape such as {example}, not {_label(shape)}")
    dtype = max(options.dtypes, key=lambda dtype: dtype.itemsize)
    return Workload(
        f"{name}/{dtype}/{_label(shape) if shape else options.space.name}",
        "",
        partial(KernelProblem, subject),
        *((shape, shape) if shape else _sizes(row, dtype)),
    )


def _sizes(row: Shape, dtype: DType) -> tuple[Shape, Shape]:
    length, timed_elements = math.prod(row), TIMED_BYTES // dtype.itemsize
    return (COUNTED_ELEMENTS // length, *row), (timed_elements // length, *row)


def _label(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _problem(declared: Operator, dtype: DType, form: _CallForm, base: Shape) -> Problem:
    if form.setup:
        patterns = as_patterns(declared, [form.setup(base)])
    else:
        patterns = patterns_from(declared, [base]) or patterns_from(declared, TIERS["quick"].sweep)
    if not patterns:
        raise UsageError(f"{declared.name} declares no shapes")
    operator, shapes, tied = patterns[0]
    dtypes = next(dtypes for dtypes in dtype_sets(operator) if operator.dtype_for(dtypes) == dtype)
    attrs = () if form.setup else attribute_sets(operator, dtype, dict(tied))[0]
    data, last = datasets(operator, dtypes)[0], operator.input_names[-1]
    return OperatorProblem(Case(operator, dtypes, shapes, data, attrs, tied, form.layout, last))
