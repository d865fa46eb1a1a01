"""The model's inputs and outputs: parameters, presets, measures, networks and user rules."""
