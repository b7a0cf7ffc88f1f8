"""Judge cases and keep the record."""
