"""The generators of LLVM IR. A kernel is a small frozen description that can emit its code."""
