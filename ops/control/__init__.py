"""Ops that hold subgraphs: branches, loops and calls."""
