"""Dtypes, distributions, tolerances and ULP arithmetic, on the host."""
