"""The coverage gate: what a run's cases leave untried."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuops.core import walk
from gpuops.core.spec import TensorSpec
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.core.views import View
from gpuops.devices.cpu import CpuDevice
from gpuops.engines.elementwise import Variant, choose_variant
from gpuops.harness.layouts import place
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.operator import Operator
from gpuops.opdef.templated import Templated
from gpuops.validation.case import Case
from gpuops.validation.tiers import Tier

_COMMON_PATHS: tuple[walk.WalkPath, ...] = ("contiguous", "broadcast", "strided")


def missing_cases(operators: Sequence[Operator], cases: Sequence[Case], tier: Tier) -> list[str]:
    """A sentence for each gap. It needs no device, and runs nothing."""
    by_operator = defaultdict(list)
    for case in cases:
        if not any(0 in shape for shape in case.shapes):
            by_operator[case.operator.name].append(case)
    gaps: list[str] = []
    for operator in operators:
        gaps += _missing_dtypes(operator, by_operator[operator.name])
        if isinstance(operator, Templated):
            gaps += _missing_paths(operator, by_operator[operator.name], tier)
    chosen = [case for operator in operators for case in by_operator[operator.name]]
    return [*gaps, *_missing_variants(chosen, tier)]


def missing_gradients(operators: Sequence[Operator]) -> list[str]:
    return [
        f"{operator.name} takes floats, but has neither a gradient nor a NoGradient with a reason"
        for operator in operators
        if operator.float_inputs and not operator.gradients
    ]


def _missing_dtypes(operator: Operator, cases: Sequence[Case]) -> Iterator[str]:
    tried = {case.dtype for case in cases if not case.gradient_of}
    if not tried:
        yield f"{operator.name} has no case with any elements"
    elif untried := [dtype.name for dtype in operator.dtypes if dtype not in tried]:
        yield f"{operator.name} has no case for {', '.join(untried)}"

    checked = {(case.dtype, case.gradient_of) for case in cases}
    for case in {case.dtype: case for case in reversed(cases)}.values():
        gradients = case.operator.gradients_for(case.specs, case.op.attrs)
        for name, gradient in zip(case.operator.input_names, gradients, strict=True):
            if gradient and (case.dtype, name) not in checked:
                yield f"{operator.name}'s gradient for {name} has no case for {case.dtype}"


def _missing_paths(operator: Templated, cases: Sequence[Case], tier: Tier) -> Iterator[str]:
    index_widths = (32, 64) if tier.is_full and operator.strided else (32,)
    untried = {key: set(operator.paths) for key in itertools.product(operator.dtypes, index_widths)}
    # Data has no say in the path, so one case of each geometry will do.
    geometries = {
        (case.dtypes, case.shapes, case.tied, case.layout, case.laid_out, case.index_bits): case
        for case in cases
        if not case.gradient_of
    }
    for case in geometries.values():
        if paths := untried.get((case.dtype, case.index_bits or 32)):
            paths.discard(_path_of(case))
    for (dtype, index_bits), paths in untried.items():
        for path in sorted(paths):
            yield (
                f"no case takes {operator.name}'s {path} path "
                f"with {dtype} and {index_bits}-bit indices"
            )


def _path_of(case: Case) -> str:
    assert isinstance(case.operator, Templated)
    assert case.operator.path_of
    inputs, outputs = _tensors(case)
    with walk.force(index_bits=case.index_bits):
        return case.operator.path_of(*inputs, *outputs, **case.op.attrs)


def _missing_variants(cases: Sequence[Case], tier: Tier) -> Iterator[str]:
    """Of the elementwise engine, for each element width and number of inputs in these cases."""
    paths, index_widths = (walk.PATHS, (32, 64)) if tier.is_full else (_COMMON_PATHS, (32,))
    untried: dict[tuple[int, int], set[Variant]] = {}
    outputs = {}
    for case in cases:
        operator = case.operator
        # One with fewer shapes or layouts may have no way to reach a variant.
        is_free = operator.strided and operator.shapes == "broadcast"
        if not (isinstance(operator, Elementwise) and is_free) or case.gradient_of:
            continue
        if (key := (operator, case.dtypes, repr(case.attrs))) not in outputs:
            outputs[key] = case.output_specs[0].dtype
        width = max(dtype.itemsize for dtype in (*case.dtypes, outputs[key]))
        arity = len(case.dtypes)
        if (width, arity) not in untried:
            pairs = itertools.product(paths, index_widths)
            untried[width, arity] = {Variant(*pair, width) for pair in pairs}
        if untried[width, arity]:
            untried[width, arity].discard(_variant_of(operator, case))
    for (width, arity), variants in sorted(untried.items()):
        for variant in sorted(variants):
            yield (
                f"no case takes the {variant.path} path with {variant.index_bits}-bit indices, "
                f"{width}-byte elements and {arity} input(s)"
            )


def _variant_of(operator: Elementwise, case: Case) -> Variant:
    inputs, (output,) = _tensors(case)
    with walk.force(index_bits=case.index_bits):
        return choose_variant(operator.operands(output, inputs, False))[0]


def _tensors(case: Case) -> tuple[list[Tensor], list[Tensor]]:
    inputs = zip(case.operator.input_names, case.specs, strict=True)
    outputs = [_laid_out(case, "out", spec) for spec in case.output_specs]
    return [_laid_out(case, *pair) for pair in inputs], outputs


def _laid_out(case: Case, name: str, spec: TensorSpec) -> Tensor:
    """With no memory, which the choice of a path does not need."""
    shape, size = spec.shape or (), spec.dtype.itemsize
    strides, shift = place(case.layout_of(name), shape, size)
    base = Tensor((), spec.dtype, device=CpuDevice())
    start, _ = span(shape, strides)
    return View(base, shape, tuple(size * stride for stride in strides), size * (shift - start))
