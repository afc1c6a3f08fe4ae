"""Writes the generated parts of the docs.

python docs/generate.py operators    the operator reference, from the registry
python docs/generate.py accuracy     the table of accuracy, measured on the default device
"""

import multiprocessing
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from gpuops.catalog import BUILT_IN, FAMILIES, REGISTRY
from gpuops.cli.status import describe_run
from gpuops.devices.discovery import get_device
from gpuops.numerics.derived_tolerances import ROUNDED_TWICE
from gpuops.numerics.dtypes import FLOATS, group_names, is_float
from gpuops.opdef.operator import Operator
from gpuops.reporting.declarations import describe_attribute, describe_gradients, group_tolerances
from gpuops.validation.accuracy import Accuracy, AccuracySweep

DOCS = Path(__file__).parent
PAGES = {"operators": DOCS / "operators.md", "accuracy": DOCS / "tolerances.md"}
MARK = "<!-- docs/generate.py writes everything below this line. -->\n"


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|").replace("*", "\\*") for cell in cells) + " |"


def table(*headings: str) -> list[str]:
    return ["", row(headings), "|" + "---|" * len(headings)]


def operators() -> Iterator[str]:
    for family in FAMILIES:
        yield from ("", f"## {str(family.__doc__).splitlines()[0].rstrip('.')}")
        yield from table("Operator", "Dtypes", "Meaning", "Tolerance", "Gradient")
        yield from (row(_describe(operator)) for operator in family.OPERATORS)


def _describe(operator: Operator) -> list[str]:
    attributes = [f"`{name}`: {describe_attribute(attr)}." for name, attr in operator.attrs.items()]
    groups, tolerances = group_tolerances(operator), []
    for (tolerance, reason), dtypes in groups.items():
        label = group_names(dtypes).replace("float16, bfloat16", "16-bit")
        because = f" ({reason})" if reason not in ("", ROUNDED_TWICE.reason) else ""
        tolerances.append(f"{label}: " * (len(groups) > 1) + tolerance + because)
    return [
        f"`{operator.name}({', '.join(operator.input_names)})`",
        group_names(operator.dtypes),
        "<br>".join([operator.doc.replace("<<", "&lt;&lt;"), *attributes]),
        "<br>".join(tolerances),
        "<br>".join(describe_gradients(operator)),
    ]


def accuracy() -> Iterator[str]:
    names = sorted(operator.name for operator in BUILT_IN)
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 12), context) as pool:
        measured = dict(zip(names, pool.map(_measure, names), strict=True))
    inexact = {name: cells for name, cells in measured.items() if set(cells.values()) != {"0"}}
    yield from ("", f"Measured with {describe_run(get_device())}.")
    yield from table("Operator", *map(str, FLOATS), "integers, float8")
    for name, cells in inexact.items():
        whole = [cells[dtype] for dtype in cells if dtype not in map(str, FLOATS)]
        floats = [cells.get(str(dtype), "") for dtype in FLOATS]
        yield row([f"`{name}`", *floats, max(whole, default="")])
    yield from (
        "",
        f"The other {len(names) - len(inexact)} operators showed no error in any dtype.",
    )


def _measure(name: str) -> dict[str, str]:
    operator = REGISTRY.find(name)
    return {
        str(dtype): _cell(AccuracySweep(operator, dtype).run(get_device(), 0))
        for dtype in operator.dtypes
    }


def _cell(result: Accuracy) -> str:
    if result.failure:
        raise SystemExit(f"{result.operator.name} {result.dtype} is wrong: {result.failure}")
    cancels = is_float(result.dtype) and result.operator.tolerances[result.dtype].bound
    return f"{result.share:.0%}" if cancels and result.peak.error > 1 else f"{result.peak.error:g}"


def page(name: str) -> str:
    """The page with its generated part brought up to date."""
    written, _, _ = PAGES[name].read_text().partition(MARK)
    lines = {"operators": operators, "accuracy": accuracy}[name]()
    return written + MARK + "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    if sys.argv[1:] not in (["operators"], ["accuracy"]):
        raise SystemExit(__doc__)
    PAGES[sys.argv[1]].write_text(page(sys.argv[1]))
