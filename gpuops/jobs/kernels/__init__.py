"""Users' own kernels, as the flags of `gpuops check` or the tables of a project give them."""
