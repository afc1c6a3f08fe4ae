"""The kernels that operators share, elementwise, reduction, row-wise and scan, with their CUDA."""
