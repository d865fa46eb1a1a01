"""Translation of the model to machine code, and the cache of the results."""
