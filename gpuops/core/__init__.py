"""Tensors and kernels, and the arithmetic of shapes and strides."""
