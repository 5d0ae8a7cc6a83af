"""Gradients, built as subgraphs from the ops' `do_diff` rules."""
