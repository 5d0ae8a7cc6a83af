"""Ops that hold subgraphs: branches, loops and calls."""

# These attach rules to ops that are defined elsewhere.
from samediff.ops.control import batching_rules, loop_gradients

__all__ = ["batching_rules", "loop_gradients"]
