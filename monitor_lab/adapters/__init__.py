"""A monitor inside other frameworks. Each module needs its own framework only."""
