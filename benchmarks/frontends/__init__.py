"""Triton on the CPU device, against its own interpreter: `python -m benchmarks.frontends`."""
