"""Inspect registrations."""
