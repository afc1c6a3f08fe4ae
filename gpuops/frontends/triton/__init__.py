"""Triton on the CPU device: its driver, its launches, and autotune."""
