"""Episodes: start, step, seal and read."""
