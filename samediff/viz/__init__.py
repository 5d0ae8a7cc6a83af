"""Pictures of graphs, and plans as text."""
