"""A `cupy` for the CPU device. Its four kinds of kernel run their CUDA, and the rest is NumPy's."""
