"""Reduces a call with list, optional or constant inputs to one with a flat tuple of tensors.

Plans, references and cases know only the flat form. In it `xs` is `xs0, xs1, ...`, an absent
input is gone, and a constant is an attribute.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuops.core.spec import MAX_RANK, TensorSpec
from gpuops.errors import DTypeError, ShapeError, UsageError, brief
from gpuops.numerics.tolerance import wrap_bounds
from gpuops.opdef.attributes import Attr, is_list
from gpuops.opdef.gradient import Gradient, NoGradient
from gpuops.opdef.inputs import Input
from gpuops.opdef.operator import Domain, Operator, gradient_of
from gpuops.opdef.templated import Templated

MAX_LIST = 1024
_MAX_CONSTANT = 8 * MAX_RANK

TensorCounts = tuple[int, ...]  # the tensors in each declared input


class Flat(NamedTuple):
    operator: Operator
    attrs: Mapping[str, Any]
    inputs: Sequence[Any]
    counts: TensorCounts = ()


def flatten(
    operator: Operator, attrs: Mapping[str, Any], given: Sequence[Any], *, has_data: bool = True
) -> Flat:
    """Without data, a constant may be a TensorSpec whose value is not known."""
    if operator.is_flat:
        return Flat(operator, attrs, given)
    absent = operator.inputs[len(given) :]
    if len(given) > len(operator.inputs) or any(declared.kind != "optional" for declared in absent):
        operator.check_arity(len(given))
    constants, members = {}, list[Sequence[Any]]()
    for declared, value in zip(operator.inputs, [*given, *[None] * len(absent)], strict=True):
        subject = f"{operator.name}: {declared.name}"
        if declared.kind == "constant":
            constants[declared.name] = _constant(subject, value, has_data)
        members.append(_members(subject, declared, value))
    counts, inputs = tuple(map(len, members)), [member for group in members for member in group]
    return Flat(_flat_operator(operator, counts), {**attrs, **constants}, inputs, counts)


def regroup(inputs: Sequence[Input], counts: TensorCounts, values: Sequence[Any]) -> list[Any]:
    """One entry for each declared input, with None for one that holds no tensor."""
    rest = iter(values)
    groups = ([next(rest) for _ in range(count)] for count in counts)
    return [
        group if declared.kind == "list" else next(iter(group), None)
        for declared, group in zip(inputs, groups, strict=True)
    ]


def _members(subject: str, declared: Input, value: Any) -> Sequence[Any]:
    if declared.kind == "constant" or (declared.kind == "optional" and value is None):
        return []
    if declared.kind != "list":
        return [value]
    if not isinstance(value, list | tuple):
        raise UsageError(f"{subject} is a list of tensors, not this {type(value).__name__}")
    if not 1 <= len(value) <= MAX_LIST:
        raise ShapeError(f"{subject} must hold 1 to {MAX_LIST:,} tensors, not {len(value):,}")
    return value


def _constant(subject: str, value: Any, has_data: bool) -> tuple[int, ...] | TensorSpec:
    if isinstance(value, TensorSpec):
        if value.dtype.kind not in "iu":
            raise DTypeError(f"{subject} holds whole numbers, so it cannot be {value.dtype}")
        if value.shape is not None and len(value.shape) > 1:
            raise ShapeError(f"{subject} must have rank 1, not the shape {value.shape}")
        if value.value is None and has_data:
            raise UsageError(f"{subject} needs a value; only `infer` can do without one")
        if value.value is None:
            return TensorSpec((1,) if value.shape == () else value.shape, value.dtype)
        value = value.value
    given = value if is_list(value) else value[None] if isinstance(value, np.ndarray) else [value]
    numbers = list(islice(given, _MAX_CONSTANT + 1))
    if len(numbers) > _MAX_CONSTANT:
        raise ShapeError(f"{subject} holds too many numbers; the limit is {_MAX_CONSTANT}")
    if not all(isinstance(n, int | np.integer) and not isinstance(n, bool) for n in numbers):
        raise DTypeError(f"{subject} takes whole numbers on the host, not {brief(value)}")
    if not all(-(2**63) <= number < 2**63 for number in map(int, numbers)):
        raise ShapeError(f"{subject} holds a number that does not fit int64")
    return tuple(map(int, numbers))


def _as_spec(constant: tuple[int, ...] | TensorSpec) -> TensorSpec:
    if isinstance(constant, TensorSpec):
        return constant
    return TensorSpec((len(constant),), np.int64, value=np.array(constant, np.int64))


class _FlatForm(NamedTuple):
    """Adapts an operator's functions to the flat form of its arguments."""

    inputs: tuple[Input, ...]
    counts: TensorCounts

    def members(self) -> Iterator[tuple[Input, int | None, str]]:
        """For each tensor: its declared input, its position in a list, and its flat name."""
        for declared, count in zip(self.inputs, self.counts, strict=True):
            if declared.kind == "list":
                yield from ((declared, i, f"{declared.name}{i}") for i in range(count))
            elif count:
                yield declared, None, declared.name

    def adapt(
        self, function: Callable[..., Any], start: int = 0, constant: Callable[[Any], Any] = tuple
    ) -> Callable[..., Any]:
        """The inputs begin at the argument `start`."""
        stop = start + sum(self.counts)

        def adapted(*arguments: Any, **attrs: Any) -> Any:
            grouped = regroup(self.inputs, self.counts, arguments[start:stop])
            for position, declared in enumerate(self.inputs):
                if declared.kind == "constant":
                    grouped[position] = constant(attrs.pop(declared.name))
            return function(*arguments[:start], *grouped, *arguments[stop:], **attrs)

        return adapted

    def domain(self, given: Domain) -> Domain:
        if not isinstance(given, Mapping):
            return given
        return {name: given[arg.name] for arg, _, name in self.members() if arg.name in given}


@lru_cache(maxsize=256)
def _flat_operator(operator: Operator, counts: TensorCounts) -> Operator:
    form, flat = _FlatForm(operator.inputs, counts), copy.copy(operator)
    flat.inputs = tuple(
        Input(name, dtypes=arg.dtypes, domain=arg.domain) for arg, _, name in form.members()
    )
    flat.input_names, flat.is_flat = tuple(declared.name for declared in flat.inputs), True
    if len(set(flat.input_names)) < len(flat.inputs):
        raise UsageError(f"{operator.name}: the names in {flat.input_names} must all differ")
    constants = [declared.name for declared in operator.inputs if declared.kind == "constant"]
    flat.attrs = operator.attrs | dict.fromkeys(constants, Attr(list[int]))
    flat.shape_rule = form.adapt(operator.shape_rule, constant=_as_spec)
    flat.prepare, flat.reference = form.adapt(operator.prepare), form.adapt(operator.reference)
    after_dtype = partial(form.adapt, start=1)
    flat.tolerances = {dtype: wrap_bounds(t, after_dtype) for dtype, t in flat.tolerances.items()}
    flat.domains = tuple(map(form.domain, operator.domains))
    if isinstance(flat, Templated) and flat.path_of:
        flat.path_of = form.adapt(flat.path_of)

    flat.gradients = {}
    for position, (declared, member, name) in enumerate(form.members()):
        rule = operator.gradients.get(declared.name)
        if isinstance(rule, Gradient):
            launch = rule.launch if member is None else partial(rule.launch, member=member)
            flat.gradients[name] = gradient_of(flat, position, form.adapt(launch))
        elif isinstance(rule, NoGradient):
            flat.gradients[name] = rule
    return flat
