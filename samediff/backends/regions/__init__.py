"""What the back ends that generate code share: from a region's nodes to work on buffers."""
