"""Calling models, and keeping their replies."""
