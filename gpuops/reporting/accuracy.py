"""The results of accuracy sweeps, as a table."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from gpuops.harness.formatting import show_digits, show_error
from gpuops.numerics.dtypes import is_float
from gpuops.reporting.terminal import plain_table
from gpuops.validation.accuracy import Accuracy


def accuracy_table(results: Sequence[Accuracy]) -> Table:
    table = plain_table("operator", "dtype", "inputs", "worst error", "tolerance", "where")
    for result in results:
        error = show_error(result.peak.error, "ULP" if is_float(result.peak.dtype) else "")
        table.add_row(
            result.operator.name,
            result.dtype.name,
            _inputs(result),
            Text(f"{error}, FAILED", "bold red") if result.failure else error,
            _tolerance(result),
            _where(result) if result.peak.error else "",
        )
    return table


def _inputs(result: Accuracy) -> str:
    words = {"all": "all {:,}", "samples": "{:,} samples", "each value": "{:,}, each value"}
    return words[result.scope].format(result.count)


def _tolerance(result: Accuracy) -> str:
    tolerance = result.operator.tolerances[result.dtype]
    if is_float(result.peak.dtype) and (tolerance.bound or tolerance.rtol or tolerance.atol):
        return f"varies; {result.share:.0%} used"
    return tolerance.describe(result.peak.dtype)


def _where(result: Accuracy) -> str:
    values = {name: show_digits(value) for name, value in result.peak.inputs.items()}
    return ", ".join(f"{name}={value}" for name, value in {**values, **result.peak.attrs}.items())
