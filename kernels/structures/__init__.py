"""The data structures that hold the state, and the operations that they offer the model."""
