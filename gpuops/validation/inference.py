"""Tests an operator's shape rule against a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuops.catalog import create
from gpuops.core.spec import TensorSpec
from gpuops.errors import GpuopsError, UsageError, ValidationError, brief
from gpuops.numerics.arguments import as_tuple, not_none, require_text, require_type


@dataclass(frozen=True)
class InferenceCase:
    """Inputs and attributes, then the specs it `gives`, or the error it `raises` and its `reason`.

    `reason` is part of the message. A spec may be text, as in `float32:-1,64`. A list
    input takes a list of them, and a constant may take whole numbers.
    """

    inputs: Sequence[Any]
    attrs: Mapping[str, object] = field(default_factory=dict)
    gives: Sequence[TensorSpec | str] = field(default=(), kw_only=True)
    raises: type[Exception] | None = field(default=None, kw_only=True)
    reason: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        require_type(Sequence, "a list of specs", inputs=self.inputs, **not_none(gives=self.gives))
        require_type(Mapping, "a dict", attrs=self.attrs)
        require_text(**not_none(reason=self.reason))
        if not all(isinstance(name, str) for name in self.attrs):
            raise UsageError(f"the keys of attrs must be names, not {brief(list(self.attrs))}")
        is_error = isinstance(self.raises, type) and issubclass(self.raises, BaseException)
        if not (self.raises is None or is_error):
            raise UsageError(f"raises must be a class of error, not {brief(self.raises)}")
        if bool(self.gives) == bool(self.raises) or bool(self.raises) != bool(self.reason):
            raise UsageError("an InferenceCase needs either gives=, or both raises= and reason=")
        if isinstance(self.inputs, str) or isinstance(self.gives, str):
            raise UsageError("an InferenceCase takes lists of specs, even for one")


def check_inference(operator: str, table: Iterable[InferenceCase]) -> None:
    """Raises one ValidationError that lists every row that does not hold."""
    __tracebackhide__ = True
    require_text(operator=operator)
    rows = as_tuple("table", table)
    for row in rows:
        require_type(InferenceCase, "an InferenceCase", **{"each row of the table": row})
    if not rows:
        raise UsageError(f"the inference table for {operator} is empty")
    problems = [
        f"  row {number}, {list(row.inputs)} with {dict(row.attrs)}: {problem}"
        for number, row in enumerate(rows)
        if (problem := _problem(operator, row))
    ]
    if problems:
        heading = f"{operator}: {len(problems)} of {len(rows)} rows of the inference table fail"
        raise ValidationError("\n".join([heading, *problems]))


def _problem(operator: str, row: InferenceCase) -> str | None:
    inputs, outputs = _specs(row.inputs), _specs(row.gives)
    wanted = f"{row.raises.__name__} about {row.reason!r}" if row.raises else str(outputs)
    refusals = (GpuopsError, row.raises or GpuopsError)
    try:
        inferred = create(operator, **row.attrs).infer(*inputs)
    except refusals as error:
        if row.raises and isinstance(error, row.raises) and row.reason in str(error):
            return None
        return f"expected {wanted}, got {type(error).__name__}: {error}"
    return None if inferred == outputs else f"expected {wanted}, got {inferred}"


def _specs(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return tuple(map(_specs, given))
    return TensorSpec.parse(given) if isinstance(given, str) else given
