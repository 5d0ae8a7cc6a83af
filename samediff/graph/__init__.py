"""Variables, nodes, their types, and the definition of an op."""
