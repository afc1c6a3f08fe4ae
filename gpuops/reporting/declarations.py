"""An operator's declaration in words, for `gpuops describe` and the reference in the docs."""

from collections import defaultdict

from gpuops.errors import GpuopsError
from gpuops.numerics.distributions import typical
from gpuops.numerics.dtypes import DType, is_float
from gpuops.opdef.attributes import Attr
from gpuops.opdef.gradient import NoGradient
from gpuops.opdef.operator import Operator
from gpuops.validation.cases import cases_for
from gpuops.validation.data import describe_domain
from gpuops.validation.tiers import TIERS


def describe_attribute(attr: Attr) -> str:
    default = "required" if attr.required else f"default {_literal(attr.default)}"
    return "; ".join(filter(None, [f"{attr.type_name}, {default}", *attr.rules, attr.doc]))


def describe_data(operator: Operator) -> list[str]:
    lines = list(map(describe_domain, operator.domains or [typical()]))
    if not operator.domain_only:
        lines.append("every magnitude, random bits and special values")
        if operator.kinks:
            lines.append("kinks at " + ", ".join(f"{kink:g}" for kink in operator.kinks))
    return lines


def describe_gradients(operator: Operator) -> list[str]:
    if operator.float_inputs and not operator.gradients:
        return ["not declared"]
    groups = defaultdict(list)
    for name, rule in operator.gradients.items():
        groups[f"none, as {rule.reason}" if isinstance(rule, NoGradient) else "yes"].append(name)
    return [f"{', '.join(names)}: {words}" for words, names in groups.items()]


def group_tolerances(operator: Operator) -> dict[tuple[str, str], list[DType]]:
    """The dtypes that share each tolerance and its reason. Exact integers need no reason."""
    groups, by_input = defaultdict(list), _result_dtypes(operator)
    for dtype in operator.dtypes:
        tolerance = operator.tolerances[dtype]
        results = by_input.get(dtype, [dtype])
        judged = next(filter(is_float, results), results[0])
        applies = is_float(judged) or tolerance.bitwise or tolerance.atol
        groups[tolerance.describe(judged), tolerance.reason if applies else ""].append(dtype)
    return groups


def _result_dtypes(operator: Operator) -> dict[DType, list[DType]]:
    try:
        first = {case.dtype: case for case in reversed(cases_for(operator, TIERS["quick"]))}
        return {dtype: [spec.dtype for spec in c.output_specs] for dtype, c in first.items()}
    except GpuopsError:  # `validate` reports what is wrong with the declaration
        return {}


def _literal(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value)
