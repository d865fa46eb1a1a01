"""File, signal and progress utilities that do not depend on the model."""
