"""Statistics over the runs of a result."""
