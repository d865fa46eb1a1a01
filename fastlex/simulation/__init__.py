"""Advancing runs on the compiled model, and inspecting a single run."""
