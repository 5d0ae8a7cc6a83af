"""Benchmarks beside other frameworks. Run them with `make bench` on an idle machine."""
