"""One reader for each source of cases."""
