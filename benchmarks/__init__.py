"""Measurements, and the scripted server that they share with the tests."""
