"""DataFrames in, numbers and pictures out."""
