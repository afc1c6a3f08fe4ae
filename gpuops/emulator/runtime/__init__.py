"""Native code that all kernels share: access checks, rounding, and the thread scheduler."""
