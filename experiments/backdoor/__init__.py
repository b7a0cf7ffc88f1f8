"""Backdoor audits and a small organism to try them on."""
