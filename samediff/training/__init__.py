"""Fitting a graph's variables to data."""
