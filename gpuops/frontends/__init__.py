"""Runs unchanged Triton, PyTorch and CuPy code on the CPU device."""
