"""The CuPy back end: generated CUDA C, cuBLAS and cuDNN, replayed as CUDA graphs."""

INSTALL_HINT = "install samediff with its extra cuda12 or cuda13, whichever `nvidia-smi` shows"
