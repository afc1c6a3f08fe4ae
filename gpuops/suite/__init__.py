"""The pytest tests that validate every registered operator. `gpuops validate` runs them."""
