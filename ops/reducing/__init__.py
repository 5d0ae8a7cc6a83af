"""Ops that work along axes: reductions, running sums, sorting and counting."""
