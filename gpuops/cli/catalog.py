"""`gpuops list` and `gpuops describe`."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gpuops.catalog import REGISTRY
from gpuops.core.attributes import Attr
from gpuops.core.elementwise import Elementwise
from gpuops.core.operator import Operator
from gpuops.core.signature import signature_of
from gpuops.numerics.distributions import typical
from gpuops.numerics.dtypes import group_names, is_float
from gpuops.reporting.terminal import plain_console, plain_table
from gpuops.suite.selection import load_modules, select_operators
from gpuops.validation.data import describe_domain


def load_users_modules(modules: Sequence[str]) -> None:
    if modules:
        sys.path.append(str(Path.cwd()))  # as `python -m gpuops` has it, and the script does not
        load_modules(modules)


def list_operators(patterns: Sequence[str], modules: Sequence[str]) -> None:
    load_users_modules(modules)
    table = plain_table("operator", "inputs", "dtypes", "what it computes")
    for operator in select_operators(patterns):
        inputs = ", ".join(each.name for each in operator.inputs)
        table.add_row(operator.name, inputs, group_names(operator.dtypes), operator.doc)
    plain_console().print(table, soft_wrap=False)


def describe(name: str, modules: Sequence[str]) -> None:
    load_users_modules(modules)
    operator, console = REGISTRY.find(name), plain_console()
    console.print(f"{name}{signature_of(operator)}", style="bold")
    if operator.doc:
        console.print(operator.doc)
    sections = {
        "kernel": [operator.formula.expression] if isinstance(operator, Elementwise) else [],
        "inputs": [
            f"{each.name}: {group_names(each.dtypes or operator.dtypes)}"
            + (f"; drawn from {each.domain}" if each.domain else "")
            for each in operator.inputs
        ],
        "attributes": [f"{name}: {_attribute(attr)}" for name, attr in operator.attrs.items()],
        "data": [
            *map(describe_domain, operator.domains or [typical()]),
            *([] if operator.domain_only else ["every magnitude, random bits and special values"]),
        ],
        "limits": _limits(operator),
    }
    for heading, lines in sections.items():
        if lines:
            console.print(f"\n{heading}", style="bold")
            console.print("\n".join(f"  {line}" for line in lines))


def _attribute(attr: Attr) -> str:
    default = "required" if attr.required else f"default {attr.default!r}"
    return "; ".join(filter(None, [f"{attr.type_name}, {default}", *attr.rules, attr.doc]))


def _limits(operator: Operator) -> list[str]:
    groups = defaultdict(list)
    for dtype in operator.dtypes:
        tolerance = operator.tolerances[dtype]
        applies = tolerance.reason and (is_float(dtype) or tolerance.bitwise or tolerance.atol)
        reason = f" ({tolerance.reason})" if applies else ""
        groups[tolerance.describe(dtype) + reason].append(dtype)
    return [f"{group_names(dtypes)}: {limit}" for limit, dtypes in groups.items()]
