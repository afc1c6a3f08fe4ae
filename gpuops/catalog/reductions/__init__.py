"""Reductions and scans."""

from gpuops.catalog.reductions import extremes, logical, magnitudes, scan, sums, topk, variance

OPERATORS = tuple(
    operator
    for module in (sums, extremes, logical, magnitudes, variance, scan, topk)
    for operator in module.OPERATORS
)
