"""From a declared graph to primitives: specialising, simplifying, fusing and sharing memory."""
