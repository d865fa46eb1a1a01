"""The release, and the two numbers that a result file is checked against."""

RELEASE = "3.0.0"

# Raise when the layout of the file changes, and keep reading the older ones.
FORMAT_VERSION = 3
# Raise whenever the bits of any run change; tests/test_determinism.py pins them. Files are also
# compared by the model's behaviour (sweeps/fingerprint.py), in case that is forgotten.
MODEL_VERSION = 1
