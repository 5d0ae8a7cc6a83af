"""Fuzzers, which `make fuzz` runs for long. The quick tests run a few seeds of each.

A fuzzer is a module with a function `trial(seed)`, which raises if it finds a fault. It may return
a word for how the trial went, and those words are counted. `ENVIRONMENTS`, if the module has them,
are settings that its processes take in turn.
"""

FUZZERS = ["graphs", "nests", "readers"]
