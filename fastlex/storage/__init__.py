"""Reading, writing, merging and exporting result files. docs/result-file.md has the format."""
