"""Convolution, pooling and images."""
