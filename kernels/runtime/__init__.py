"""Host code that allocates a batch of runs and executes kernels on it. It needs no Numba."""
