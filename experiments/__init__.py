"""Studies built from the layers below."""
