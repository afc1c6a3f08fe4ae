"""`gpuops list` and `gpuops describe`, and the loading of users' operators."""

from collections.abc import Sequence
from pathlib import Path

from gpuops.catalog import REGISTRY
from gpuops.jobs.selection import load_operators, select_operators
from gpuops.jobs.settings import resolve
from gpuops.numerics.dtypes import group_names
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.inputs import Input
from gpuops.opdef.operator import Operator, signature_of
from gpuops.reporting import declarations
from gpuops.reporting.terminal import plain_console, plain_table

_KINDS = {
    "tensor": "{}",
    "optional": "{}; optional",
    "list": "a list of tensors; {}",
    "constant": "whole numbers on the host",
}


def load_users_modules(modules: Sequence[str]) -> None:
    """With those of the entry points and of pyproject.toml."""
    settings = resolve({"load": list(modules)}, Path.cwd())
    load_operators(settings.load, settings.project)


def list_operators(patterns: Sequence[str], modules: Sequence[str]) -> None:
    load_users_modules(modules)
    table = plain_table("operator", "inputs", "dtypes", "what it computes")
    for operator in select_operators(patterns):
        inputs = ", ".join(declared.name for declared in operator.inputs)
        table.add_row(operator.name, inputs, group_names(operator.dtypes), operator.doc)
    plain_console().print(table, soft_wrap=False)


def describe(name: str, modules: Sequence[str]) -> None:
    load_users_modules(modules)
    operator, console = REGISTRY.find(name), plain_console()
    console.print(f"{name}{signature_of(operator)}", style="bold")
    if operator.doc:
        console.print(operator.doc)
    attrs = operator.attrs.items()
    sections = {
        "kernel": [operator.formula.expression] if isinstance(operator, Elementwise) else [],
        "inputs": [_describe_input(declared, operator) for declared in operator.inputs],
        "attributes": [f"{key}: {declarations.describe_attribute(attr)}" for key, attr in attrs],
        "data": declarations.describe_data(operator),
        "tolerances": [
            f"{group_names(dtypes)}: {tolerance}" + (f" ({reason})" if reason else "")
            for (tolerance, reason), dtypes in declarations.group_tolerances(operator).items()
        ],
        "gradients": declarations.describe_gradients(operator),
    }
    for heading, lines in sections.items():
        if lines:
            console.print(f"\n{heading}", style="bold")
            console.print("\n".join(f"  {line}" for line in lines))


def _describe_input(declared: Input, operator: Operator) -> str:
    kind = _KINDS[declared.kind].format(group_names(declared.dtypes or operator.dtypes))
    domain = f"; drawn from {declared.domain}" if declared.domain else ""
    return f"{declared.name}: {kind}{domain}"
