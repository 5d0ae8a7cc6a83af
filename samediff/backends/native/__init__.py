"""The native back end: kernels that LLVM compiles for this CPU, and the schedule that runs them."""
