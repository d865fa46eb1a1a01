"""The model written for other tools, to compare fastlex with."""
