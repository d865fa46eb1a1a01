"""The papers' experiments, claims and figures."""
