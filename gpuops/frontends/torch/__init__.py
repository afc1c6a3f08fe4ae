"""PyTorch on the CPU device: tensors that say `cuda`, and tensors and functions in a check."""
