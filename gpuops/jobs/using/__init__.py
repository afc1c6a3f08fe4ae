"""`--using`: the suite's cases, run against a user's functions in place of the kernels."""
