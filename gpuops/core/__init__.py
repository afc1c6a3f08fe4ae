"""Tensors, kernels, operators and plans."""
