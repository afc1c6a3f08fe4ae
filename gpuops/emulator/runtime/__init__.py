"""Native code that all kernels share: bounds checks, rounding, printf and the thread scheduler."""
