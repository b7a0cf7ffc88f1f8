"""The parts of a prompt, its leaks, and pruning."""
