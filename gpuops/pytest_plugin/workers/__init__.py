"""A job under pytest: the processes that run its tests, and the one that keeps its record."""
