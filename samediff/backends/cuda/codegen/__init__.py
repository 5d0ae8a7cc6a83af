"""Writing CUDA C."""
